//! A real SQLite store with one fault planted between it and the driver.

use std::sync::Arc;

use plimsoll::store::{
    Change, Epoch, Fetched, Grant, Limit, Millis, Outcome, Page, Roster, Store, Survey, Ticket,
};
use plimsoll::{Error, Incarnation, Name, Position, Result, Sqlite};

/// What goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreFault {
    /// An append commits, and its reply is lost. A sound store may do that.
    LosesReplies,
    /// An append commits, and is reported as a certain failure.
    DeniesCommits,
    /// A write without a reply is declared rolled back, with no look at the store.
    GuessesOutcomes,
    /// An evicted writer's append is accepted.
    HasNoFence,
    /// A reservation carries an old epoch.
    ReadsEpochEarly,
    /// The roster calls everything persisted that was handed out.
    TrustsTheSequence,
    /// A page that was cut short does not say so.
    HidesShortPages,
    /// A cursor stands wherever it was last told to.
    RewindsCursors,
}

/// The store.
#[derive(Clone, Debug)]
pub struct FaultyStore(pub Sqlite, pub StoreFault);

impl Store for FaultyStore {
    async fn open_stream(&self, stream: &Name, fresh: Roster) -> Result<Roster> {
        self.0.open_stream(stream, fresh).await
    }

    async fn roster(&self, stream: &Name) -> Result<(Roster, Millis)> {
        let (mut roster, now) = self.0.roster(stream).await?;
        if self.1 == StoreFault::TrustsTheSequence {
            roster.upto = roster.seen;
        }
        Ok((roster, now))
    }

    async fn change_roster(&self, stream: &Name, change: Change) -> Result<(Incarnation, Roster)> {
        self.0.change_roster(stream, change).await
    }

    async fn reserve(&self, stream: &Name, ticket: Ticket, count: u32) -> Result<Grant> {
        let mut grant = self.0.reserve(stream, ticket, count).await?;
        if self.1 == StoreFault::ReadsEpochEarly {
            grant.epoch = Epoch::new(ticket.incarnation.get());
        }
        Ok(grant)
    }

    async fn append(
        &self,
        stream: &Name,
        ticket: Ticket,
        reserved: Option<Grant>,
        entries: Arc<[Vec<u8>]>,
    ) -> Result<Grant> {
        match (self.1, self.0.append(stream, ticket, reserved.clone(), entries).await) {
            (StoreFault::LosesReplies, Ok(_)) => Err(Error::store("connection reset")),
            (StoreFault::DeniesCommits, Ok(_)) => Err(Error::DiskFull),
            (StoreFault::HasNoFence, Err(Error::Evicted)) => reserved.ok_or(Error::Evicted),
            (_, answer) => answer,
        }
    }

    async fn settle(&self, stream: &Name, ticket: Ticket) -> Result<Outcome> {
        if self.1 == StoreFault::GuessesOutcomes {
            Ok(Outcome::Aborted)
        } else {
            self.0.settle(stream, ticket).await
        }
    }

    async fn entries(&self, stream: &Name, page: Page, limit: Limit) -> Result<Fetched> {
        let mut fetched = self.0.entries(stream, page, limit).await?;
        fetched.cut_at.take_if(|_| self.1 == StoreFault::HidesShortPages);
        Ok(fetched)
    }

    async fn pass_cursor(&self, stream: &Name, cursor: &Name, position: Position) -> Result<Position> {
        if self.1 == StoreFault::RewindsCursors {
            Ok(position)
        } else {
            self.0.pass_cursor(stream, cursor, position).await
        }
    }

    async fn survey(&self) -> Result<Vec<Survey>> {
        self.0.survey().await
    }
}
