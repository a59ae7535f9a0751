//! How long a bus rests between rounds.
//!
//! Announcing costs the same for one write as for a hundred. So it may take a fifth of the time. A
//! round takes longer on a busy machine, which gathers more writes into the next just when the writers need the cores.

use std::time::Duration;

use tokio::time::Instant;

/// The most rest that one round earns, and that a quiet spell pays for in advance.
const LONGEST_REST: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Pace {
    /// When it will have had all the rest that it has earned.
    rested: Option<Instant>,
}

impl Pace {
    /// Rests after a round that began at `started`, unless the time before it was quiet.
    pub async fn rest(&mut self, started: Instant) {
        let (round, now) = (started.elapsed(), Instant::now());
        let rested =
            self.rested.map_or(started, |rested| rested.max(started)) + round + LONGEST_REST.min(round * 4);
        self.rested = Some(rested);
        if rested > now + LONGEST_REST {
            tokio::time::sleep_until(rested - LONGEST_REST).await;
        }
    }
}
