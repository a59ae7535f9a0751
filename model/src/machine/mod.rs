//! Models that are plain state machines, so that one checker, explorer and replay serve them all.
//!
//! A [`Family`] is some machines that share a list of invariants and one of mutants: those of [rooms](crate::room), or
//! those of a stream's [safeguards](crate::safeguard). A [`World`] picks a machine and its bounds, [`check`] tries its
//! moves in every order, and a [`Run`] is one order as text.

mod check;
mod family;
mod run;
mod world;

use std::fmt;

pub use check::{Report, check};
pub use family::Family;
pub(crate) use family::family;
pub use run::{Run, Violation};
pub use world::World;
pub(crate) use world::counted;

pub(crate) trait Machine {
    type Invariant: 'static;
    type Mutant;
    type State: Clone + fmt::Display;
    /// At most five.
    const INVARIANTS: &[Self::Invariant];

    fn start(&self) -> Self::State;
    fn moves(&self, state: &Self::State, mutant: Option<Self::Mutant>, out: &mut Moves<Self::State>);
    /// What is wrong, in a sentence.
    fn violation(&self, state: &Self::State, invariant: Self::Invariant) -> Option<String>;
    /// The hard cases that these bounds should reach, and whether `state` is one.
    fn witnesses(&self, state: &Self::State) -> Vec<(&'static str, bool)>;
}

/// Takes each possible move: its words, and the state after it.
pub(crate) struct Moves<'a, S> {
    pub from: &'a S,
    pub take: &'a mut dyn FnMut(fmt::Arguments, S),
}

impl<S: Clone> Moves<'_, S> {
    pub fn add(&mut self, words: fmt::Arguments, change: impl FnOnce(&mut S)) {
        let mut next = self.from.clone();
        change(&mut next);
        (self.take)(words, next);
    }
}
