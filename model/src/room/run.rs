//! One order of moves, as text: a line `room WORLD`, and then a move on each line.

use std::fmt;
use std::str::FromStr;

use plimsoll_spec::room::Invariant;

use super::{Mutant, State, World};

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

/// Why a run cannot be read or taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
#[non_exhaustive]
pub struct RunError {
    /// From 1.
    pub line: usize,
    /// What is wrong with it.
    pub cause: String,
}

impl Run {
    /// Whether `text` is meant as a run, rather than as a scenario of a stream.
    pub fn is_in(text: &str) -> bool {
        lines(text).next().is_some_and(|(_, first)| first.split(' ').next() == Some("room"))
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
    pub fn replay(&self, mut see: impl FnMut(&str, String, Vec<Violation>)) -> Result<(), RunError> {
        let mut state = self.world.start();
        for (line, words) in &self.moves {
            let mut moves = self.world.moves_in_words(&state);
            let Some(place) = moves.iter().position(|(possible, _)| possible == words) else {
                let possible: Vec<_> = moves.iter().take(12).map(|(words, _)| format!("`{words}`")).collect();
                let possible = if possible.is_empty() { "none".to_owned() } else { possible.join(", ") };
                return Err(RunError {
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

fn lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let words =
        |line: &str| line.split('#').next().unwrap_or("").split_whitespace().collect::<Vec<_>>().join(" ");
    let all = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).map(words);
    (1..).zip(all).filter(|(_, line)| !line.is_empty())
}

impl FromStr for Run {
    type Err = RunError;

    fn from_str(text: &str) -> Result<Self, RunError> {
        let mut lines = lines(text);
        let (line, first) = lines.next().unwrap_or((1, String::new()));
        let world = first.strip_prefix("room ").and_then(World::named).ok_or_else(|| {
            let names: Vec<_> = World::all().map(|world| world.name).collect();
            RunError { line, cause: format!("begin with `room` and one of {}", names.join(", ")) }
        })?;
        Ok(Self { world, moves: lines.collect() })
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
