//! The store for many machines: a schema of its own in a PostgreSQL database.
//!
//! The SQL, and the reasons for its locks, are in `sql/`. Every call is one statement that commits by itself,
//! so a process that is paused keeps no lock but those of its user's own transactions.

mod address;
mod adoption;
mod connections;
mod cursors;
mod entries;
mod notify;
mod options;
mod own_tables;
mod rosters;
mod schema;
#[cfg(feature = "room")]
mod script;
mod statement;
mod survey;
mod tickets;
mod tls;
mod transaction;
mod writes;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_spec::Name;
use plimsoll_spec::stream::{Change, Direction, Grant, Incarnation, Millis, Page, Position, Roster, Ticket};

pub use self::address::connect_client;
use self::connections::{Connections, Lane};
pub use self::options::PostgresOptions;
pub use self::own_tables::Taken;
use self::rosters::Rosters;
#[cfg(feature = "room")]
pub(crate) use self::statement::text_literal;
use self::statement::{Columns, statement};
pub use self::tickets::InsertTicket;
use self::tickets::Tickets;
pub use self::transaction::Transaction;
use self::writes::Writes;
use super::{Append, Appended, Fetched, Limit, Outcome, Store, Survey};
use crate::stream::admin::no_such_stream;
use crate::stream::bus::Bus;
use crate::{Plimsoll, Result};

/// Connects to the PostgreSQL database at `url` with the default settings, and creates or migrates the
/// schema `plimsoll` in it.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> plimsoll::Result<()> {
/// let db = plimsoll::connect("postgres://shop@db.example.com/shop?sslmode=verify-full").await?;
/// # Ok(()) }
/// ```
pub async fn connect(url: &str) -> Result<Plimsoll<Postgres>> {
    Ok(Plimsoll::new(Postgres::options().connect(url).await?))
}

/// A store in PostgreSQL 14 or later. Clones share their connections.
///
/// It has connections of its own, so that a full pool of yours cannot cost a writer its lease.
#[derive(Clone)]
pub struct Postgres(Arc<Shared>);

struct Shared {
    connections: Connections,
    rosters: Rosters,
    writes: Writes,
    tickets: Tickets,
    bus: Arc<dyn Bus>,
    streams: Mutex<HashMap<Name, Arc<Stream>>>,
}

/// What a handle keeps of a stream.
struct Stream {
    name: Name,
    key: i64,
    /// Its OID.
    sequence: i64,
    direction: Direction,
    table: Option<Name>,
    log: entries::LogMemory,
}

impl Postgres {
    /// The default way to connect, to adjust.
    pub fn options() -> PostgresOptions {
        PostgresOptions::default()
    }

    fn new(connections: Connections, bus: Arc<dyn Bus>) -> Self {
        let (rosters, writes) = (Rosters::new(connections.clone()), Writes::new(connections.clone()));
        let tickets = Tickets::new(connections.clone());
        Self(Arc::new(Shared { connections, rosters, writes, tickets, bus, streams: Mutex::default() }))
    }

    async fn stream(&self, name: &Name) -> Result<Arc<Stream>> {
        let streams = || self.0.streams.lock();
        if let Some(stream) = streams().get(name) {
            return Ok(stream.clone());
        }
        let find = statement!(
            "SELECT key, sign < 0, left(source::text, 60), sequence::bigint FROM plimsoll.streams WHERE name = $1",
            name
        );
        let row =
            self.0.connections.run(Lane::Data, find).await?.pop().ok_or_else(|| no_such_stream(name))?;
        let direction = if row.column(1)? { Direction::Down } else { Direction::Up };
        let stream = Arc::new(Stream {
            name: name.clone(),
            key: row.column(0)?,
            sequence: row.column(3)?,
            direction,
            table: row.nullable(2)?,
            log: entries::LogMemory::default(),
        });
        streams().insert(name.clone(), stream.clone());
        self.0.rosters.expect(streams().len());
        Ok(stream)
    }
}

impl Store for Postgres {
    async fn open_stream(&self, stream: &Name, fresh: Roster) -> Result<Roster> {
        let open = statement!(
            "SELECT plimsoll.open_stream($1, $2, sign($3)::integer, $3)",
            stream,
            fresh.history,
            fresh.seen
        );
        self.0.connections.run(Lane::Data, open).await?;
        Ok(self.roster(stream).await?.0)
    }

    async fn roster(&self, stream: &Name) -> Result<(Roster, Millis)> {
        let read = self.0.rosters.read(&*self.stream(stream).await?).await?;
        Ok((read.roster, read.now))
    }

    async fn sequence(&self, stream: &Name) -> Result<Position> {
        self.0.rosters.sequence(&*self.stream(stream).await?, Lane::Data).await
    }

    async fn change_roster(&self, stream: &Name, change: Change) -> Result<(Incarnation, Roster)> {
        self.0.rosters.change(&*self.stream(stream).await?, &change).await
    }

    async fn reserve(&self, stream: &Name, ticket: Ticket, count: u32) -> Result<Grant> {
        self.0.writes.reserve(&*self.stream(stream).await?, ticket, count).await
    }

    async fn append(&self, stream: &Name, ticket: Ticket, append: Append) -> Result<Appended> {
        self.0.writes.append(&*self.stream(stream).await?, ticket, append).await
    }

    async fn settle(&self, stream: &Name, ticket: Ticket) -> Result<Outcome> {
        self.0.writes.settle(&*self.stream(stream).await?, ticket).await
    }

    async fn entries(&self, stream: &Name, page: Page, limit: Limit) -> Result<Fetched> {
        entries::fetch(&self.0.connections, &*self.stream(stream).await?, page, limit).await
    }

    async fn survey(&self) -> Result<Vec<Survey>> {
        survey::survey(&self.0.connections).await
    }

    fn bus(&self) -> Option<Arc<dyn Bus>> {
        Some(self.0.bus.clone())
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").field("schema", self.0.connections.schema()).finish_non_exhaustive()
    }
}
