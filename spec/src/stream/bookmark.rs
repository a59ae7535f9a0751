//! Durable cursors: where one stands, who may move it, and when another may take it over.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Lease, Millis, Position, Scan, Term};

/// A durable cursor, as its store keeps it.
///
/// The term is the fence: a store makes a [`Move`] only under the term that it has. The lease decides when
/// another holder may begin a new term, never what is safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    /// Everything at or before this position has been acknowledged.
    pub position: Position,
    /// Changes with each holder and each reset.
    pub term: Term,
    /// The holder's lease, unless it has let go.
    pub lease: Option<Lease>,
}

/// One step of a cursor. A store makes it only if the cursor still has this term and stands at `from`, so
/// of two transactions that did the same work, one commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The holder's term.
    pub term: Term,
    /// Where the cursor stands.
    pub from: Position,
    /// Where it goes.
    pub to: Position,
}

impl Move {
    /// The step from `from` to `to`, unless it would not be forward.
    pub fn forward(term: Term, from: Position, to: Position) -> Option<Self> {
        Scan::after(from).plan(to).map(|_| Self { term, from, to })
    }
}

impl Bookmark {
    /// The cursor under a new `term`, or how long its live holder's lease still lasts. A cursor that is not
    /// `stored` yet starts before the first entry that was not `trimmed`.
    pub fn claim(
        stored: Option<Self>,
        trimmed: Position,
        term: Term,
        lease: Lease,
    ) -> Result<Self, Duration> {
        // Our own term is there if the answer to an earlier claim was lost.
        let others = stored.filter(|stored| stored.term != term);
        match others.and_then(|stored| stored.held_for(lease.renewed)) {
            Some(remaining) => Err(remaining),
            None => Ok(Self {
                position: stored.map_or(trimmed, |stored| stored.position),
                term,
                lease: Some(lease),
            }),
        }
    }

    /// The cursor at `position`, forward or back, with its holder fenced.
    pub const fn reset(position: Position, term: Term) -> Self {
        Self { position, term, lease: None }
    }

    /// What is left of a live holder's lease.
    pub fn held_for(self, now: Millis) -> Option<Duration> {
        self.lease.map(|lease| lease.remaining(now)).filter(|remaining| !remaining.is_zero())
    }

    /// The cursor after `step`, unless the step is out of date.
    pub fn after(self, step: Move) -> Option<Self> {
        (self.term == step.term && self.position == step.from).then_some(Self { position: step.to, ..self })
    }
}
