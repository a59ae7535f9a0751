//! A world to check, of a stream, of a safeguard or of a room.

use std::fmt;

use anyhow::{Result, anyhow};
use plimsoll_model::machine::{self, Family};
use plimsoll_model::stream::Counterexample;
use plimsoll_model::{Limits, Progress, Suite, room, safeguard, stream};

pub enum Subject {
    Stream(stream::World),
    Safeguard(safeguard::World),
    Room(room::World),
}

pub struct Report {
    pub size: Progress,
    pub exhaustive: bool,
    pub counterexample: Option<Found>,
    pub unreached: Vec<String>,
}

pub struct Found {
    pub invariant: &'static str,
    /// What `replay` accepts.
    pub text: String,
}

impl Subject {
    pub fn of(suite: Suite) -> Vec<Self> {
        stream::World::of(suite)
            .into_iter()
            .map(Self::Stream)
            .chain(safeguard::World::of(suite).into_iter().map(Self::Safeguard))
            .chain(room::World::of(suite).into_iter().map(Self::Room))
            .collect()
    }

    pub fn named(name: &str) -> Result<Self> {
        let all = || [Suite::Quick, Suite::Deep].into_iter().flat_map(Self::of);
        all().find(|world| world.name() == name).ok_or_else(|| {
            anyhow!(
                "the worlds are {}",
                all().map(|world| world.name().to_owned()).collect::<Vec<_>>().join(", ")
            )
        })
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Stream(world) => &world.name,
            Self::Safeguard(world) => world.mutant.map_or(world.name, safeguard::Mutant::name),
            Self::Room(world) => world.mutant.map_or(world.name, room::Mutant::name),
        }
    }

    pub fn check(&self, limits: &Limits, progress: impl FnMut(Progress)) -> Report {
        match self {
            Self::Stream(world) => {
                let stream::Report { size, exhaustive, counterexample, witnesses, .. } =
                    stream::check(world, limits, progress);
                Report {
                    size,
                    exhaustive,
                    counterexample: counterexample.as_ref().map(Found::from),
                    unreached: unreached(witnesses),
                }
            }
            Self::Safeguard(world) => machine::check(world, limits, progress).into(),
            Self::Room(world) => machine::check(world, limits, progress).into(),
        }
    }
}

impl<F: Family> From<machine::Report<F>> for Report {
    fn from(machine::Report { size, exhaustive, counterexample, witnesses, .. }: machine::Report<F>) -> Self {
        let found = |run: machine::Run<F>| Found {
            invariant: run.violation().map_or("unknown", |violation| F::explain(violation.invariant).0),
            text: run.to_string(),
        };
        Self { size, exhaustive, counterexample: counterexample.map(found), unreached: unreached(witnesses) }
    }
}

fn unreached(witnesses: Vec<(impl ToString, bool)>) -> Vec<String> {
    witnesses.into_iter().filter(|(_, reached)| !reached).map(|(witness, _)| witness.to_string()).collect()
}

impl From<&Counterexample> for Found {
    fn from(found: &Counterexample) -> Self {
        Self { invariant: found.violation().invariant.name(), text: found.to_string() }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stream(world) => world.fmt(f),
            Self::Safeguard(world) => world.fmt(f),
            Self::Room(world) => world.fmt(f),
        }
    }
}
