//! Durable cursors: where one stands, who may move it, and when another may take it over.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Lease, Millis, Position, Refusal, Removal, Scan, Term, Told};

/// A durable cursor, as its store keeps it.
///
/// The term is the fence: a store makes a [`Move`] only under the term that it has. The lease decides when
/// another holder may begin a new term, never what is safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Move {
    /// The holder's term.
    pub term: Term,
    /// Where the cursor stands.
    pub from: Position,
    /// Where it goes.
    pub to: Position,
}

/// Where a new cursor begins. One that exists goes on where it stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Start {
    /// With the first entry that there ever was. A stream that has been trimmed or purged refuses this.
    #[default]
    Beginning,
    /// With the oldest entry that is left.
    Oldest,
    /// Beyond this position.
    After(Position),
    /// Beyond all that has been committed.
    End,
}

impl Start {
    /// The cursor's first position, in a stream that is persisted as far as its `end`.
    pub fn position(
        self,
        trimmed: Position,
        removals: &[Removal],
        end: Position,
    ) -> Result<Position, Refusal> {
        let position = match self {
            Self::Beginning => Position::BEGINNING,
            Self::Oldest => trimmed,
            Self::After(position) => position,
            Self::End => end.max(trimmed),
        };
        Scan::after(position).check_kept(trimmed)?;
        if self == Self::Beginning {
            Told::default().check(position, removals)?;
        }
        Ok(position)
    }
}

impl Move {
    /// The step from `from` to `to`, unless it would not be forward.
    pub fn forward(term: Term, from: Position, to: Position) -> Option<Self> {
        Scan::after(from).plan(to).map(|_| Self { term, from, to })
    }
}

impl Bookmark {
    /// The cursor under a new `term`, or how long its live holder's lease still lasts. A cursor that is not
    /// `stored` yet begins at `start`.
    pub fn claim(stored: Option<Self>, start: Position, term: Term, lease: Lease) -> Result<Self, Duration> {
        // Our own term is there if the answer to an earlier claim was lost.
        let others = stored.filter(|stored| stored.term != term);
        match others.and_then(|stored| stored.held_for(lease.renewed)) {
            Some(remaining) => Err(remaining),
            None => Ok(Self {
                position: stored.map_or(start, |stored| stored.position),
                term,
                lease: Some(lease),
            }),
        }
    }

    /// The cursor at `position`, forward or back, with its holder fenced.
    pub const fn reset(position: Position, term: Term) -> Self {
        Self { position, term, lease: None }
    }

    /// Whether a store that has `stored` may put `new` in the place of `old`. A cursor that would land among trimmed
    /// entries is not put there: the trim did not see it.
    pub fn may_replace(
        stored: Option<Self>,
        old: Option<Self>,
        new: Option<Self>,
        trimmed: Position,
    ) -> bool {
        let moved = new.map(|new| new.position).filter(|&to| old.map(|old| old.position) != Some(to));
        stored == old && moved.is_none_or(|to| trimmed <= to)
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
