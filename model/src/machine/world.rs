//! A machine with its bounds, under a name.

use std::fmt;

use super::{Family, Violation};
use crate::Suite;

/// One of a family's machines, with its bounds.
#[derive(Clone, Debug)]
pub struct World<F: Family> {
    /// Its name.
    pub name: &'static str,
    /// The rule to break, if any.
    pub mutant: Option<F::Mutant>,
    pub(crate) bounds: F,
}

impl<F: Family> World<F> {
    /// The family's worlds in `suite`.
    pub fn of(suite: Suite) -> Vec<Self> {
        F::suite(suite).into_iter().map(|(name, bounds)| Self { name, mutant: None, bounds }).collect()
    }

    /// Those of both suites.
    pub fn all() -> impl Iterator<Item = Self> {
        [Suite::Quick, Suite::Deep].into_iter().flat_map(Self::of)
    }

    /// The world with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|world| world.name == name)
    }

    pub(crate) fn moves_in_words(&self, state: &F::State) -> Vec<(String, F::State)> {
        let mut moves = Vec::new();
        self.bounds.moves(state, self.mutant, |words, next| moves.push((words.to_string(), next)));
        moves
    }

    pub(crate) fn violations(&self, state: &F::State) -> Vec<Violation<F::Invariant>> {
        let violation = |&invariant| Some(Violation { invariant, harm: self.bounds.harm(state, invariant)? });
        self.bounds.invariants().iter().filter_map(violation).collect()
    }
}

/// Its bounds.
impl<F: Family> fmt::Display for World<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.bounds, f)
    }
}

/// Bounds in words. Each is a count, a noun and the ending of its plural, and is left out if the count is zero.
pub(crate) fn counted(counts: &[(u8, &str, &str)]) -> String {
    let words = |&(count, noun, plural): &(u8, &str, &str)| {
        (count > 0).then(|| format!("{count} {noun}{}", if count == 1 { "" } else { plural }))
    };
    counts.iter().filter_map(words).collect::<Vec<_>>().join(", ")
}
