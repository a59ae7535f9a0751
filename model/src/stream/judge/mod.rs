//! Judges a state against the ground truth.

mod progress;
mod safety;
mod witness;

use std::fmt;

use plimsoll_spec::stream::Invariant;

pub use witness::Witness;

use super::{Setup, System};

/// An invariant that does not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which one.
    pub invariant: Invariant,
    /// What was lost or is stuck, in a sentence.
    pub harm: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.invariant, self.harm)
    }
}

impl System {
    /// How this state breaks `invariant`, if it does.
    pub fn violation(&self, invariant: Invariant, setup: &Setup) -> Option<Violation> {
        let harm = match invariant {
            Invariant::PersistedUpto => safety::persisted_upto(self, setup),
            Invariant::MaxToken => safety::max_token(self, setup),
            Invariant::MinToken => safety::min_token(self, setup),
            Invariant::Monotone => safety::monotone(self, setup),
            Invariant::ReadAfterWrite => safety::read_after_write(self, setup),
            Invariant::ExactlyOnce => safety::exactly_once(self, setup),
            Invariant::KeyOrder => safety::key_order(self, setup),
            Invariant::Progress => progress::progress(self, setup),
            _ => Some("the model has no ground truth for it.".to_owned()),
        };
        harm.map(|harm| Violation { invariant, harm })
    }

    /// Every violation in this state but of `progress`, which costs a whole run to judge.
    pub fn safety_violations(&self, setup: &Setup) -> impl Iterator<Item = Violation> {
        let safety = Invariant::ALL.iter().copied().filter(|&invariant| invariant != Invariant::Progress);
        safety.filter_map(|invariant| self.violation(invariant, setup))
    }
}
