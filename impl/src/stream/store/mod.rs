//! What plimsoll needs of a database.
//!
//! A store decides nothing about positions. It keeps rows, applies [`Roster`]'s methods inside its
//! transactions, and keeps these promises:
//!
//! - **Values rise** in the order they are taken.
//! - **A value that it has returned is never handed out again**, across crashes too. That holds for the
//!   sequence's value in a roster as well.
//! - **The fence.** A write commits only while its incarnation is in the roster. A change that removes a
//!   member commits only once no write of that member still can.
//! - **A read sees every commit** that had ended when the read was called.
//!
//! [`Store`] is what the protocol needs, and [`CursorStore`] adds durable cursors and trimming. The
//! `conformance` feature tests both, except across a crash of the database.

#[cfg(feature = "conformance")]
pub mod conformance;
mod cursors;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod marks;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) mod room_events;
#[cfg(all(feature = "room", any(feature = "sqlite", feature = "postgres")))]
pub(crate) mod script;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) mod table;

use std::sync::Arc;

use plimsoll_spec::Name;
pub use plimsoll_spec::stream::{
    Attempt, Bookmark, Change, Epoch, Grant, History, Hold, Lease, Member, Millis, Move, Page, Roster,
    RosterError, Term, Ticket,
};
use plimsoll_spec::stream::{Id, IdSet, Incarnation, Position};

pub use self::cursors::{CursorState, CursorStore, Oldest};
use crate::bus::Bus;
use crate::{Entry, Result};

/// A database that holds streams. Any future may be dropped at any point.
///
/// If a write fails and may still commit, return [`Error::store`](crate::Error::store): the driver then calls
/// [`settle`](Self::settle). Any other error promises that the write never commits.
pub trait Store: Send + Sync + 'static {
    /// The roster of `stream`. If there is no such stream, creates it with `fresh` and a sequence that
    /// stands at `fresh.seen`.
    fn open_stream(&self, stream: &Name, fresh: Roster) -> impl Future<Output = Result<Roster>> + Send;

    /// The roster as of one snapshot, and the time by the store's clock.
    fn roster(&self, stream: &Name) -> impl Future<Output = Result<(Roster, Millis)>> + Send;

    /// The last value that the sequence has handed out, durable or not.
    fn sequence(&self, stream: &Name) -> impl Future<Output = Result<Position>> + Send;

    /// Calls [`Roster::apply`] in one transaction, and returns its answer with the new roster.
    fn change_roster(
        &self,
        stream: &Name,
        change: Change,
    ) -> impl Future<Output = Result<(Incarnation, Roster)>> + Send;

    /// Takes `count` values for a later write, then reads the epoch.
    fn reserve(
        &self,
        stream: &Name,
        ticket: Ticket,
        count: u32,
    ) -> impl Future<Output = Result<Grant>> + Send;

    /// Commits entries to the log, all or none.
    fn append(
        &self,
        stream: &Name,
        ticket: Ticket,
        append: Append,
    ) -> impl Future<Output = Result<Appended>> + Send;

    /// Says how a write ended. If it has not committed, makes sure first that it never can, even if a
    /// statement of it is still on its way. Asking again gives the same answer.
    fn settle(&self, stream: &Name, ticket: Ticket) -> impl Future<Output = Result<Outcome>> + Send;

    /// The entries in `page`, in stream order. It stops early once it has `limit`.
    fn entries(
        &self,
        stream: &Name,
        page: Page,
        limit: Limit,
    ) -> impl Future<Output = Result<Fetched>> + Send;

    /// Every stream, in the order of their names.
    fn survey(&self) -> impl Future<Output = Result<Vec<Survey>>> + Send;

    /// The bus that nodes use unless they are given another.
    fn bus(&self) -> Option<Arc<dyn Bus>> {
        None
    }
}

/// What [`Store::append`] is to commit.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Append {
    /// The entries; at least one.
    pub entries: Arc<[Vec<u8>]>,
    /// Their IDs, unless the store is to take new ones.
    pub reserved: Option<Grant>,
    /// Lock this before taking the IDs, and keep it until the write has ended.
    pub ordering_key: Option<Name>,
    /// Keep this key and digest for as long as the entries. If the key is there already, commit nothing.
    pub idempotency_key: Option<(Name, Vec<u8>)>,
}

impl Append {
    /// These entries, without keys.
    pub fn new(entries: Arc<[Vec<u8>]>, reserved: Option<Grant>) -> Self {
        Self { entries, reserved, ..Self::default() }
    }
}

/// The answer to [`Store::append`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Appended {
    /// The write committed with these IDs.
    Now(Grant),
    /// An earlier write has the idempotency key. This one has not committed, and never can.
    Before {
        /// That write's writer.
        incarnation: Incarnation,
        /// Its IDs.
        ids: IdSet,
        /// Its digest.
        digest: Vec<u8>,
    },
}

/// How a write ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It committed with these IDs.
    Committed(Grant),
    /// It has not committed, and never can.
    Aborted,
    /// It can no longer commit, but may have. Allowed only once its writer has left the roster.
    Forgotten,
}

/// When a page is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limit {
    /// At this many entries,
    pub entries: usize,
    /// or with the entry that brings the data to this many bytes.
    pub bytes: usize,
}

impl Limit {
    /// Whichever of the two comes first.
    pub const fn new(entries: usize, bytes: usize) -> Self {
        Self { entries, bytes }
    }
}

/// The answer to [`Store::entries`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fetched {
    /// The entries.
    pub entries: Vec<Entry>,
    /// The last entry's ID, if the limit was reached.
    pub cut_at: Option<Id>,
    /// The last ID that was trimmed away, read no earlier than the entries.
    pub trimmed: Position,
}

impl Fetched {
    /// A page that the store has cut itself.
    pub const fn new(entries: Vec<Entry>, cut_at: Option<Id>, trimmed: Position) -> Self {
        Self { entries, cut_at, trimmed }
    }

    /// The first of `entries` that make a full page.
    pub fn up_to(
        limit: Limit,
        entries: impl IntoIterator<Item = Result<Entry>>,
        trimmed: Position,
    ) -> Result<Self> {
        let entries = entries.into_iter();
        let room = Vec::with_capacity(entries.size_hint().0.min(limit.entries));
        let (mut page, mut bytes) = (Self::new(room, None, trimmed), 0);
        for entry in entries {
            let entry = entry?;
            bytes += entry.data.len();
            page.cut_at =
                (page.entries.len() + 1 >= limit.entries || bytes >= limit.bytes).then_some(entry.id);
            page.entries.push(entry);
            if page.cut_at.is_some() {
                break;
            }
        }
        Ok(page)
    }
}

/// All that a store knows of one stream, but for its entries.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Survey {
    /// The stream.
    pub stream: Name,
    /// The table that holds its entries, unless that is the log.
    pub table: Option<Name>,
    /// Its roster, with the sequence's value as it is now.
    pub roster: Roster,
    /// The open IDs that the store knows of.
    pub holds: Vec<(Hold, Option<Session>)>,
    /// The last ID that was trimmed away.
    pub trimmed: Position,
    /// Its durable cursors, and how many entries each has parked.
    pub cursors: Vec<(Name, Bookmark, u64)>,
    /// The time by the store's clock.
    pub now: Millis,
}

impl Survey {
    /// A log without holds or cursors. Set the fields for those that it has.
    pub const fn new(stream: Name, roster: Roster, trimmed: Position, now: Millis) -> Self {
        Self { stream, table: None, roster, holds: Vec::new(), trimmed, cursors: Vec::new(), now }
    }
}

/// Where in a database server an ID is open.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Session {
    /// In the backend with this process ID.
    Backend(u32),
    /// In the prepared transaction with this name. No eviction can end it.
    Prepared(String),
}

/// Conversions to the `Value` that is in scope.
#[cfg(any(feature = "postgres", all(feature = "sqlite", feature = "room")))]
macro_rules! values {
    ($($from:ty, $value:ident => $to:expr;)*) => {$(
        impl From<$from> for Value {
            fn from($value: $from) -> Self {
                $to
            }
        }
    )*};
}
#[cfg(any(feature = "postgres", all(feature = "sqlite", feature = "room")))]
pub(crate) use values;
