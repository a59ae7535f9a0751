//! The cast of a run and how it behaves. None of it changes from step to step.

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Direction, Id, Position};

use super::{Mutant, Who};

/// Who takes part in a run, and over what kind of store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    /// The first writers, then the readers, then the processes that start later.
    pub(super) names: Vec<Name>,
    pub(super) writers: usize,
    pub(super) readers: usize,
    pub(super) direction: Direction,
    /// Without a bus, nodes learn from the store alone.
    pub(super) bus: bool,
    /// The store records finished IDs in the roster, as SQLite does.
    pub(super) recording: bool,
    /// The store keeps no record of direct writes.
    pub(super) lean: bool,
    /// Readers take separate steps to read, this many rows at a time. Otherwise every node reads all
    /// that it can at once.
    pub(super) page: Option<usize>,
    /// Whether states remember which values are durable. Only a crash of the store can tell.
    pub(super) tracks_durability: bool,
    /// Whether states remember each writer's last receipt.
    pub(super) tracks_receipts: bool,
    pub(super) mutant: Option<Mutant>,
}

impl Setup {
    pub(super) fn new() -> Self {
        Self {
            names: Vec::new(),
            writers: 0,
            readers: 0,
            direction: Direction::Up,
            bus: true,
            recording: false,
            lean: false,
            page: None,
            tracks_durability: true,
            tracks_receipts: true,
            mutant: None,
        }
    }

    /// The name of a process.
    pub fn name(&self, who: Who) -> &str {
        self.names[who].as_str()
    }

    /// Every process, running or not.
    pub fn everyone(&self) -> std::ops::Range<Who> {
        0..self.names.len()
    }

    pub(super) fn is_reader(&self, who: Who) -> bool {
        (self.writers..self.writers + self.readers).contains(&who)
    }

    pub(super) fn has(&self, mutant: Mutant) -> bool {
        self.mutant == Some(mutant)
    }

    /// The ground truth counts upward whichever way the stream does. This gives a count its sign.
    pub(super) fn position(&self, count: u64) -> Position {
        Position::new(self.direction.start().get() * count.cast_signed())
    }

    pub(super) fn id(&self, count: u64) -> Option<Id> {
        Id::new(self.position(count).get())
    }
}

/// A position as the ground truth counts.
pub(super) fn count_of(position: Position) -> u64 {
    position.get().unsigned_abs()
}
