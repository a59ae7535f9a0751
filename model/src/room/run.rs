//! One order of moves, as text: a line `room WORLD`, and then a move on each line.

use std::fmt;
use std::str::FromStr;

use plimsoll_spec::room::Invariant;

use super::{Mutant, State, World};
use crate::ScenarioError;
use crate::text::lines;

/// Moves in a room's world.
#[derive(Clone, Debug)]
pub struct Run {
    world: World,
    /// Each with the line that it stands on.
    moves: Vec<(usize, String)>,
}

/// An invariant that does not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which.
    pub invariant: Invariant,
    /// What is wrong, in a sentence.
    pub harm: String,
}

impl Run {
    /// Whether `text` is meant as a run, rather than as a scenario of a stream.
    pub fn is_in(text: &str) -> bool {
        lines(text).next().is_some_and(|first| first.is_ok_and(|(_, words)| words[0] == "room"))
    }

    /// Lets `mutant` make the moves, or the real rules.
    #[must_use]
    pub fn with_mutant(mut self, mutant: Option<Mutant>) -> Self {
        self.world.mutant = mutant;
        self
    }

    /// Its moves, in words.
    pub fn moves(&self) -> impl ExactSizeIterator<Item = &str> {
        self.moves.iter().map(|(_, words)| words.as_str())
    }

    /// Makes the moves, and shows `see` each one, the state after it in words, and what that breaks.
    pub fn replay(&self, mut see: impl FnMut(&str, String, Vec<Violation>)) -> Result<(), ScenarioError> {
        let mut state = self.world.start();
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
    pub fn violation(&self) -> Option<Violation> {
        let mut last = Vec::new();
        self.replay(|_, _, violations| last = violations).ok()?;
        last.into_iter()
            .find(|found| self.world.mutant.is_none_or(|mutant| mutant.breaks() == found.invariant))
    }

    pub(super) fn through(world: &World, states: &[State]) -> Self {
        let start = world.start();
        let words = |(from, to): (&State, &State)| {
            world.moves_in_words(from).into_iter().find(|(_, next)| next == to).map(|(words, _)| words)
        };
        let moves = [&start].into_iter().chain(states).zip(states).filter_map(words);
        Self { world: world.clone(), moves: (2..).zip(moves).collect() }
    }
}

impl FromStr for Run {
    type Err = ScenarioError;

    fn from_str(text: &str) -> Result<Self, ScenarioError> {
        let mut lines = lines(text).map(|line| line.map(|(number, words)| (number, words.join(" "))));
        let (line, first) = lines.next().transpose()?.unwrap_or((1, String::new()));
        let world = first.strip_prefix("room ").and_then(World::named).ok_or_else(|| {
            let names: Vec<_> = World::all().map(|world| world.name).collect();
            ScenarioError { line, cause: format!("begin with `room` and one of {}", names.join(", ")) }
        })?;
        Ok(Self { world, moves: lines.collect::<Result<_, _>>()? })
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(mutant) = self.world.mutant {
            writeln!(f, "# Mutant {mutant}: {}", mutant.mistake())?;
        }
        writeln!(f, "room {}", self.world.name)?;
        self.moves().try_for_each(|words| writeln!(f, "{words}"))?;
        self.violation().map_or(Ok(()), |violation| writeln!(f, "# Breaks {violation}"))
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.invariant, self.harm)
    }
}
