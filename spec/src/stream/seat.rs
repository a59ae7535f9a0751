//! What a node keeps only while it is in the roster: what holds its max token back, and its min token.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Attempt, IdSet, Incarnation, Position};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Seat {
    pub incarnation: Incarnation,
    /// For each write in progress, a position that all its IDs lie beyond.
    pub holds: BTreeSet<(Position, Attempt)>,
    pub min: Position,
    /// Committed IDs that the max token has not passed yet.
    committed: IdSet,
}

impl Seat {
    pub fn new(incarnation: Incarnation, start: Position) -> Self {
        Self { incarnation, holds: BTreeSet::new(), min: start, committed: IdSet::default() }
    }

    /// Rule 2: how far this writer can vouch for itself. With no write in progress that is `seen`, so an
    /// idle writer holds nobody back.
    pub fn vouches_for(&self, seen: Position) -> Position {
        self.holds.first().map_or(seen, |&(hold, _)| hold)
    }

    pub fn commit(&mut self, ids: &IdSet) {
        for span in ids.spans() {
            self.committed.insert(span);
        }
    }

    /// Brings the min token up to the latest committed ID at or below `max`.
    pub fn follow(&mut self, max: Position) {
        if let Some(latest) = self.committed.pop_through(max) {
            self.min = self.min.max(latest);
        }
    }
}
