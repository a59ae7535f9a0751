//! One order of moves, as text: a line such as `room WORLD`, and then a move on each line.

use std::fmt;
use std::str::FromStr;

use super::{Family, World};
use crate::text::lines;
use crate::{Mutant, ScenarioError};

/// Moves in a machine's world.
#[derive(Clone, Debug)]
pub struct Run<F: Family> {
    world: World<F>,
    /// Each with the line that it stands on.
    moves: Vec<(usize, String)>,
}

/// An invariant that does not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation<I> {
    /// Which.
    pub invariant: I,
    /// What is wrong, in a sentence.
    pub harm: String,
}

impl<F: Family> Run<F> {
    /// Whether `text` is meant as a run of this family.
    pub fn is_in(text: &str) -> bool {
        lines(text).next().is_some_and(|first| first.is_ok_and(|(_, words)| words[0] == F::WORD))
    }

    /// A run in which `choose` is shown the possible moves, and gives the place of the next. With `None` the run ends.
    pub fn chosen(world: &World<F>, mut choose: impl FnMut(&[String]) -> Option<usize>) -> Self {
        let mut state = world.bounds.start();
        let moves = std::iter::from_fn(|| {
            let (mut words, mut states): (Vec<_>, Vec<_>) = world.moves_in_words(&state).into_iter().unzip();
            let place = choose(&words).filter(|&place| place < words.len())?;
            state = states.swap_remove(place);
            Some(words.swap_remove(place))
        });
        Self { world: world.clone(), moves: (2..).zip(moves).collect() }
    }

    /// Lets `mutant` make the moves, or the real rules.
    #[must_use]
    pub fn with_mutant(mut self, mutant: Option<F::Mutant>) -> Self {
        self.world.mutant = mutant;
        self
    }

    /// Its moves, in words.
    pub fn moves(&self) -> impl ExactSizeIterator<Item = &str> {
        self.moves.iter().map(|(_, words)| words.as_str())
    }

    /// Makes the moves, and shows `see` each one, the state after it in words, and what that breaks.
    pub fn replay(
        &self,
        mut see: impl FnMut(&str, String, Vec<Violation<F::Invariant>>),
    ) -> Result<(), ScenarioError> {
        let mut state = self.world.bounds.start();
        for (line, words) in &self.moves {
            let mut moves = self.world.moves_in_words(&state);
            let Some(place) = moves.iter().position(|(possible, _)| possible == words) else {
                let possible: Vec<_> = moves.iter().take(12).map(|(words, _)| format!("`{words}`")).collect();
                let more = if moves.len() > possible.len() { " and more" } else { "" };
                let possible =
                    if possible.is_empty() { "none".to_owned() } else { possible.join(", ") + more };
                return Err(ScenarioError {
                    line: *line,
                    cause: format!("that cannot happen now; what can: {possible}"),
                });
            };
            state = moves.swap_remove(place).1;
            see(words, state.to_string(), self.world.violations(&state));
        }
        Ok(())
    }

    /// What its last state breaks: the invariant that its mutant should, or else the first.
    pub fn violation(&self) -> Option<Violation<F::Invariant>> {
        let mut last = Vec::new();
        self.replay(|_, _, violations| last = violations).ok()?;
        last.into_iter()
            .find(|found| self.world.mutant.is_none_or(|mutant| F::broken_by(mutant) == found.invariant))
    }

    pub(super) fn through(world: &World<F>, states: &[F::State]) -> Self {
        let start = world.bounds.start();
        let words = |(from, to): (&F::State, &F::State)| {
            world.moves_in_words(from).into_iter().find(|(_, next)| next == to).map(|(words, _)| words)
        };
        let moves = [&start].into_iter().chain(states).zip(states).filter_map(words);
        Self { world: world.clone(), moves: (2..).zip(moves).collect() }
    }
}

impl<F: Family> FromStr for Run<F> {
    type Err = ScenarioError;

    fn from_str(text: &str) -> Result<Self, ScenarioError> {
        let mut lines = lines(text).map(|line| line.map(|(number, words)| (number, words.join(" "))));
        let (line, first) = lines.next().transpose()?.unwrap_or((1, String::new()));
        let name = first.strip_prefix(F::WORD).and_then(|rest| rest.strip_prefix(' '));
        let world = name.and_then(World::named).ok_or_else(|| {
            let names: Vec<_> = World::<F>::all().map(|world| world.name).collect();
            ScenarioError { line, cause: format!("begin with `{}` and one of {}", F::WORD, names.join(", ")) }
        })?;
        Ok(Self { world, moves: lines.collect::<Result<_, _>>()? })
    }
}

impl<F: Family> fmt::Display for Run<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(mutant) = self.world.mutant.map(Into::<Mutant>::into) {
            writeln!(f, "# Mutant {mutant}: {}", mutant.mistake())?;
        }
        writeln!(f, "{} {}", F::WORD, self.world.name)?;
        self.moves().try_for_each(|words| writeln!(f, "{words}"))?;
        self.violation().map_or(Ok(()), |violation| writeln!(f, "# Breaks {violation}"))
    }
}

impl<I: fmt::Display> fmt::Display for Violation<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.invariant, self.harm)
    }
}
