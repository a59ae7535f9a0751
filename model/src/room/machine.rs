//! What the three models have in common, so that one checker, explorer and replay serve them all.

use std::fmt;

use plimsoll_spec::room::Invariant;

use super::world::Bounds;
use super::{Mutant, Violation, World, deletion, groups, sends};

pub(super) trait Machine {
    type State: Clone + fmt::Display;
    const INVARIANTS: &[Invariant];

    fn start(&self) -> Self::State;
    fn moves(&self, state: &Self::State, mutant: Option<Mutant>, out: &mut Moves<Self::State>);
    /// What is wrong, in a sentence.
    fn violation(&self, state: &Self::State, invariant: Invariant) -> Option<String>;
    /// The hard cases that these bounds should reach, at most four, and whether `state` is one.
    fn witnesses(&self, state: &Self::State) -> Vec<(&'static str, bool)>;
}

/// Takes each possible move: its words, and the state after it.
pub(super) struct Moves<'a, S> {
    from: &'a S,
    take: &'a mut dyn FnMut(fmt::Arguments, S),
}

impl<S: Clone> Moves<'_, S> {
    pub fn add(&mut self, words: fmt::Arguments, change: impl FnOnce(&mut S)) {
        let mut next = self.from.clone();
        change(&mut next);
        (self.take)(words, next);
    }
}

macro_rules! machines {
    ($($kind:ident($module:ident)),*) => {
        #[derive(Clone, PartialEq, Hash)]
        pub(crate) enum State {
            $($kind(Box<$module::State>),)*
        }

        impl World {
            pub(crate) fn invariants(&self) -> &'static [Invariant] {
                match self.bounds { $(Bounds::$kind(_) => $module::Bounds::INVARIANTS,)* }
            }

            pub(crate) fn start(&self) -> State {
                match &self.bounds { $(Bounds::$kind(bounds) => State::$kind(bounds.start().into()),)* }
            }

            pub(crate) fn moves(&self, state: &State, mut take: impl FnMut(fmt::Arguments, State)) {
                $(if let (Bounds::$kind(bounds), State::$kind(from)) = (&self.bounds, state) {
                    let take = &mut |words: fmt::Arguments, next| take(words, State::$kind(Box::new(next)));
                    bounds.moves(from, self.mutant, &mut Moves { from, take });
                })*
            }

            pub(crate) fn violation(&self, state: &State, invariant: Invariant) -> Option<Violation> {
                let harm = match (&self.bounds, state) {
                    $((Bounds::$kind(bounds), State::$kind(state)) => bounds.violation(state, invariant),)*
                    _ => None,
                };
                harm.map(|harm| Violation { invariant, harm })
            }

            pub(super) fn witnesses(&self, state: &State) -> Vec<(&'static str, bool)> {
                match (&self.bounds, state) {
                    $((Bounds::$kind(bounds), State::$kind(state)) => bounds.witnesses(state),)*
                    _ => Vec::new(),
                }
            }
        }

        impl fmt::Display for State {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self { $(Self::$kind(state) => state.fmt(f),)* }
            }
        }
    };
}

machines!(Sends(sends), Groups(groups), Deletion(deletion));

impl World {
    pub(crate) fn moves_in_words(&self, state: &State) -> Vec<(String, State)> {
        let mut moves = Vec::new();
        self.moves(state, |words, next| moves.push((words.to_string(), next)));
        moves
    }

    pub(crate) fn violations(&self, state: &State) -> Vec<Violation> {
        self.invariants().iter().filter_map(|&invariant| self.violation(state, invariant)).collect()
    }
}
