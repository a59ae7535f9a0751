//! Several machines as one type.

use std::fmt::{self, Debug, Display};
use std::hash::Hash;

use crate::Suite;

/// The bounds of any machine of one family. Its items are the model's insides, and may change in any release.
pub trait Family: Clone + Debug + Display + Send + Sync + 'static {
    /// What its machines must keep.
    type Invariant: Copy + Debug + Display + Eq + Send + Sync;
    /// Its known-bad variants.
    type Mutant: Copy + Debug + Display + Send + Sync + Into<crate::Mutant>;
    #[doc(hidden)]
    type State: Clone + Display + Hash + PartialEq + Send + Sync;
    /// The first word of its runs.
    const WORD: &str;

    #[doc(hidden)]
    fn suite(suite: Suite) -> Vec<(&'static str, Self)>;
    /// An invariant's name and meaning.
    fn explain(invariant: Self::Invariant) -> (&'static str, &'static str);
    #[doc(hidden)]
    fn broken_by(mutant: Self::Mutant) -> Self::Invariant;
    #[doc(hidden)]
    fn invariants(&self) -> &'static [Self::Invariant];
    #[doc(hidden)]
    fn start(&self) -> Self::State;
    #[doc(hidden)]
    fn moves(
        &self,
        state: &Self::State,
        mutant: Option<Self::Mutant>,
        take: impl FnMut(fmt::Arguments, Self::State),
    );
    #[doc(hidden)]
    fn harm(&self, state: &Self::State, invariant: Self::Invariant) -> Option<String>;
    #[doc(hidden)]
    fn witnesses(&self, state: &Self::State) -> Vec<(&'static str, bool)>;
}

/// Makes a family of the `Bounds` and the `State` of each module, for the `Invariant`, the `Mutant` and the function
/// `suite` that are in scope.
macro_rules! family {
    ($word:literal: $($kind:ident($module:ident)),*) => {
        #[derive(Clone, Debug)]
        pub enum Bounds {
            $($kind($module::Bounds),)*
        }

        #[derive(Clone, PartialEq, Hash)]
        pub enum State {
            $($kind(Box<$module::State>),)*
        }

        impl $crate::machine::Family for Bounds {
            type Invariant = Invariant;
            type Mutant = Mutant;
            type State = State;
            const WORD: &str = $word;

            fn suite(which: $crate::Suite) -> Vec<(&'static str, Self)> {
                suite(which)
            }

            fn explain(invariant: Invariant) -> (&'static str, &'static str) {
                (invariant.name(), invariant.meaning())
            }

            fn broken_by(mutant: Mutant) -> Invariant {
                mutant.breaks()
            }

            fn invariants(&self) -> &'static [Invariant] {
                match self { $(Self::$kind(_) => <$module::Bounds as $crate::machine::Machine>::INVARIANTS,)* }
            }

            fn start(&self) -> State {
                use $crate::machine::Machine;
                match self { $(Self::$kind(bounds) => State::$kind(bounds.start().into()),)* }
            }

            fn moves(
                &self,
                state: &State,
                mutant: Option<Mutant>,
                mut take: impl FnMut(std::fmt::Arguments, State),
            ) {
                use $crate::machine::{Machine, Moves};
                $(if let (Self::$kind(bounds), State::$kind(from)) = (self, state) {
                    let take = &mut |words: std::fmt::Arguments, next| take(words, State::$kind(Box::new(next)));
                    bounds.moves(from, mutant, &mut Moves { from, take });
                })*
            }

            fn harm(&self, state: &State, invariant: Invariant) -> Option<String> {
                use $crate::machine::Machine;
                match (self, state) {
                    $((Self::$kind(bounds), State::$kind(state)) => bounds.violation(state, invariant),)*
                    _ => None,
                }
            }

            fn witnesses(&self, state: &State) -> Vec<(&'static str, bool)> {
                use $crate::machine::Machine;
                match (self, state) {
                    $((Self::$kind(bounds), State::$kind(state)) => bounds.witnesses(state),)*
                    _ => Vec::new(),
                }
            }
        }

        impl std::fmt::Display for State {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self { $(Self::$kind(state) => state.fmt(f),)* }
            }
        }
    };
}
pub(crate) use family;
