//! Entries that go from the middle of a stream, as by a room's purge or deletion.
//!
//! A trim takes all up to a position, so one number tells a reader whether it has missed any. A removal leaves other
//! entries around its own, and a reader must be able to go on and get those. So the store numbers its removals, and each
//! reader remembers up to which it has been [told](Told).

use serde::{Deserialize, Serialize};

use super::{Bookmark, Id, Position, Refusal};

/// How many of a stream's removals a reader knows of, or does not care about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Told(u64);

/// One transaction that took entries out of a stream. It stores this with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Removal {
    /// It is higher than that of each earlier removal.
    pub number: Told,
    /// The latest ID that went.
    pub last: Id,
}

impl Removal {
    /// Adds the removal of entries up to `last` to a stream's `removals`. Those that reach no further can go, since
    /// whoever must hear of them must hear of this one.
    pub fn record(removals: &mut Vec<Self>, last: Id) {
        let number = Told(Told::of_all(removals).0 + 1);
        removals.retain(|earlier| earlier.last > last);
        removals.push(Self { number, last });
    }
}

impl Told {
    /// Wraps a number from a store.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The number.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// A reader that knows of all these.
    pub fn of_all(removals: &[Removal]) -> Self {
        removals.iter().map(|removal| removal.number).max().unwrap_or_default()
    }

    /// What a cursor has been told once it is replaced by `new`. Only a reset accepts what has gone. A cursor that is
    /// created by a claim was told nothing.
    #[must_use]
    pub fn after(self, new: Bookmark, removals: &[Removal]) -> Self {
        if new.lease.is_none() { Self::of_all(removals) } else { self }
    }

    /// What a reader without a cursor counts as told at its first page, given what it is `known` to have been. One that starts
    /// at the beginning asks for whatever is left. Any other has read before.
    pub fn at_first(position: Position, known: Option<Self>, removals: &[Removal]) -> Self {
        if position == Position::BEGINNING { Self::of_all(removals) } else { known.unwrap_or_default() }
    }

    /// Like [`check`](Self::check), but the refusal itself tells the reader, who can then go on.
    pub fn tell(&mut self, position: Position, removals: &[Removal]) -> Result<(), Refusal> {
        std::mem::replace(self, Self::of_all(removals).max(*self)).check(position, removals)
    }

    /// Refuses a reader at `position` that lacks entries which went without its knowing. Read `removals` no earlier than
    /// the rows.
    pub fn check(self, position: Position, removals: &[Removal]) -> Result<(), Refusal> {
        if removals.iter().any(|removal| removal.number > self && removal.last.position() > position) {
            Err(Refusal::Trimmed { position, trimmed: position })
        } else {
            Ok(())
        }
    }
}
