//! Deleting a room: a tombstone, and then bounded batches.
//!
//! One transaction waits for the writes under way, and replaces the room with its [`Tombstone`]. Every read and
//! write looks for the room, so from then on its rows can only get fewer. Each [`Task`] is a transaction that first
//! locks that tombstone. So any number of processes may sweep, and one that wakes late cannot touch a new room of
//! the same name.

use std::time::Duration;

const FEWEST_ROWS: u32 = 100;
const MOST_ROWS: u32 = 2000;
/// A batch that takes longer is halved, and one that takes under half of it grows.
const BATCH_TIME: Duration = Duration::from_millis(8);

/// One table's turn. Tables are cleared in the order of their stages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stage(pub u32);

/// What is left of a room while it is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tombstone {
    /// The tables before this stage are clear.
    pub stage: Stage,
}

/// One transaction of a deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    /// Delete some of the room's rows from one table.
    Clear {
        /// The table.
        stage: Stage,
        /// At most so many.
        rows: u32,
    },
    /// If this table has no row of the room, move the tombstone [past it](Tombstone::past).
    Pass(Stage),
    /// Remove the tombstone.
    Finish,
}

/// One process's part in a deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sweep {
    rows: u32,
    /// The table in which the last batch found less than it asked for.
    drained: Option<Stage>,
}

impl Tombstone {
    /// This tombstone once `stage` is clear. It never goes back.
    #[must_use]
    pub fn past(self, stage: Stage) -> Self {
        Self { stage: self.stage.max(Stage(stage.0 + 1)) }
    }
}

impl Sweep {
    /// Its first batch has this many `rows`.
    pub fn new(rows: u32) -> Self {
        Self { rows: rows.max(1), drained: None }
    }

    /// What to do next, given the tombstone as it was last read and the `stages` that there are.
    pub fn next(&self, tombstone: Tombstone, stages: impl IntoIterator<Item = Stage>) -> Task {
        match stages.into_iter().filter(|&stage| stage >= tombstone.stage).min() {
            Some(stage) if self.drained == Some(stage) => Task::Pass(stage),
            Some(stage) => Task::Clear { stage, rows: self.rows },
            None => Task::Finish,
        }
    }

    /// Takes in that `task` has ended, and how many rows it `deleted`.
    pub fn ended(&mut self, task: Task, deleted: u64) {
        self.drained = match task {
            Task::Clear { stage, rows } if deleted < rows.into() => Some(stage),
            _ => None,
        };
    }

    /// Takes in that a task was rolled back: it met a lock, or a row in a table that looked clear.
    pub fn failed(&mut self) {
        self.drained = None;
    }

    /// Fits the next batch to the time that the last one took.
    pub fn pace(&mut self, took: Duration) {
        if took > BATCH_TIME {
            self.rows = FEWEST_ROWS.max(self.rows / 2);
        } else if took < BATCH_TIME / 2 {
            self.rows = MOST_ROWS.min(self.rows + self.rows.div_ceil(4));
        }
    }
}
