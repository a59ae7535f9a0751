//! What a purge may take from a room.
//!
//! A group is first *retired*, in a transaction that sees it unused. That changes its version, so no commit that
//! counted on it can land. Only then is the forest read for a plan, and so no plan needs to fear a writer.

use super::{Group, Head, Number};

/// The events up to here have expired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Horizon(pub Number);

/// What a purge does with an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It stays, with the state after it.
    Kept,
    /// It stays without that state: a surviving state may hold it, or an event may cite it as its authority.
    Detached,
    /// It is deleted.
    Deleted,
}

impl Horizon {
    /// What becomes of `event`. The tips stay, since the next send follows them.
    pub fn fate<V>(self, head: &Head<V>, event: Number, is_state: bool) -> Fate {
        if event > self.0 || head.tips.iter().any(|tip| tip.number == event) {
            Fate::Kept
        } else if is_state {
            Fate::Detached
        } else {
            Fate::Deleted
        }
    }

    /// Whether `group` may be retired, given the last event that uses it. Read that no earlier than `head`, and
    /// retire the group only if it is still within the horizon.
    pub fn frees<V>(self, head: &Head<V>, group: Group, last_use: Number) -> bool {
        self.covers(last_use) && group != head.state && head.tips.iter().all(|tip| tip.state != group)
    }

    /// Whether `event` has expired.
    pub fn covers(self, event: Number) -> bool {
        event <= self.0
    }

    /// The next purge must look at the events beyond this one: an expired tip may be followed by then.
    pub fn settled<V>(self, head: &Head<V>) -> Number {
        head.tips.iter().map(|tip| Number(tip.number.0 - 1)).fold(self.0, Number::min)
    }
}
