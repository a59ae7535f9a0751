//! How long background work rests between rounds.
//!
//! Settling and announcing cost the same for one write as for a hundred. A round takes longer on a busy machine, so
//! resting for a multiple of its time gathers more writes into the next just when the writers need the cores.

use std::time::Duration;

const LONGEST_REST: Duration = Duration::from_millis(20);

/// The rest that a round of this length has earned.
pub(super) fn rest_after(round: Duration) -> Duration {
    LONGEST_REST.min(round * 4)
}
