//! A world to check, of a stream or of a room.

use std::fmt;

use anyhow::{Result, anyhow};
use plimsoll_model::stream::Counterexample;
use plimsoll_model::{Limits, Progress, Suite, room, stream};

pub enum Subject {
    Stream(stream::World),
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
            Self::Room(world) => {
                let room::Report { size, exhaustive, counterexample, witnesses, .. } =
                    room::check(world, limits, progress);
                let found = |run: room::Run| Found {
                    invariant: run.violation().map_or("unknown", |violation| violation.invariant.name()),
                    text: run.to_string(),
                };
                Report {
                    size,
                    exhaustive,
                    counterexample: counterexample.map(found),
                    unreached: unreached(witnesses),
                }
            }
        }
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
            Self::Room(world) => world.fmt(f),
        }
    }
}
