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
//! The `conformance` feature tests these, except across a crash of the database.

use std::sync::Arc;

use plimsoll_spec::Name;
pub use plimsoll_spec::stream::{
    Attempt, Change, Epoch, Grant, History, Hold, Lease, Member, Millis, Page, Roster, RosterError, Ticket,
};
use plimsoll_spec::stream::{Id, Incarnation, Position};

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

    /// Commits `entries` to the log, all or none, under the `reserved` IDs or else under new ones.
    fn append(
        &self,
        stream: &Name,
        ticket: Ticket,
        reserved: Option<Grant>,
        entries: Arc<[Vec<u8>]>,
    ) -> impl Future<Output = Result<Grant>> + Send;

    /// Says how a write ended. If it has not committed, makes sure first that it never can, even if a
    /// statement of it is still on its way. Asking again gives the same answer.
    fn settle(&self, stream: &Name, ticket: Ticket) -> impl Future<Output = Result<Outcome>> + Send;

    /// The log's entries in `page`, in stream order. It stops early once it has `limit`.
    fn entries(
        &self,
        stream: &Name,
        page: Page,
        limit: Limit,
    ) -> impl Future<Output = Result<Fetched>> + Send;

    /// Moves a durable cursor on to `position` unless it is further, and returns where it stands. A new
    /// cursor starts at `position`.
    fn pass_cursor(
        &self,
        stream: &Name,
        cursor: &Name,
        position: Position,
    ) -> impl Future<Output = Result<Position>> + Send;

    /// Every stream, in the order of their names.
    fn survey(&self) -> impl Future<Output = Result<Vec<Survey>>> + Send;
}

/// How a write ended.
#[derive(Clone, Debug, PartialEq, Eq)]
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
pub struct Limit {
    /// At this many entries,
    pub entries: usize,
    /// or with the entry that brings the data to this many bytes.
    pub bytes: usize,
}

/// The answer to [`Store::entries`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fetched {
    /// The entries.
    pub entries: Vec<Entry>,
    /// The last entry's ID, if the limit was reached.
    pub cut_at: Option<Id>,
}

/// All that a store knows of one stream, but for its entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survey {
    /// The stream.
    pub stream: Name,
    /// Its roster.
    pub roster: Roster,
    /// The open IDs that the store knows of.
    pub holds: Vec<Hold>,
    /// Its durable cursors.
    pub cursors: Vec<(Name, Position)>,
    /// The time by the store's clock.
    pub now: Millis,
}
