//! The embedded store: one SQLite file, shared by any number of processes on one machine.
//!
//! SQLite has one write lock. Every write here takes it first (`BEGIN IMMEDIATE`), and that alone keeps a
//! store's promises: values rise, and a write that has checked its incarnation cannot overlap an eviction.
//! Because writes take turns anyway, each also records in the roster how it ended. So other processes need
//! no bus, and a writer holds the stream back only while it has a reservation.

mod connections;
mod cursors;
mod file;
mod own_tables;
mod schema;
#[cfg(feature = "room")]
mod script;
mod sql;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Change, Grant, Incarnation, Millis, Page, Position, Roster, Ticket, Watermark};

use self::connections::Connections;
use self::sql::StreamRow;
use super::marks::Marks;
use super::{Append, Appended, Fetched, Limit, Outcome, Store, Survey};
use crate::{Plimsoll, Result};

/// Opens the SQLite store at `path` with the default settings, and creates it if there is no such file.
pub async fn open(path: impl AsRef<Path>) -> Result<Plimsoll<Sqlite>> {
    Ok(Plimsoll::new(Sqlite::options().open(path).await?))
}

/// A store in a SQLite file, in WAL mode with `synchronous = FULL`. The file must be on a local disk.
///
/// A process that is paused *inside* a transaction blocks every write, evictions too, until it resumes or
/// dies. Writes then fail with [`Error::Locked`](crate::Error::Locked), and reads go on.
#[derive(Clone, Debug)]
pub struct Sqlite {
    connections: Arc<Connections>,
    marks: Arc<Marks>,
}

/// How to open a [`Sqlite`] store.
///
/// ```
/// # use plimsoll::{Plimsoll, Sqlite, rusqlite};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?; let path = folder.path().join("shop.db");
/// rusqlite::Connection::open(&path)?.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY)", [])?;
/// assert!(plimsoll::open(&path).await.is_err());
/// let db = Plimsoll::new(Sqlite::options().share(true).open(&path).await?);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SqliteOptions {
    create: bool,
    share: bool,
    lock_timeout: Duration,
}

impl Default for SqliteOptions {
    fn default() -> Self {
        Self { create: true, share: false, lock_timeout: Duration::from_secs(5) }
    }
}

impl SqliteOptions {
    /// Whether to create the store if the file is missing or empty. The default is yes.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Whether to add plimsoll's tables to a database that has only tables of its own, and switch it to WAL
    /// mode. The default is no, so that a mistyped path harms nothing.
    pub fn share(self, share: bool) -> Self {
        Self { share, ..self }
    }

    /// How long a write waits while another connection keeps the write lock. The default is 5 s.
    pub fn lock_timeout(self, lock_timeout: Duration) -> Self {
        Self { lock_timeout, ..self }
    }

    /// Opens the store at `path`.
    pub async fn open(self, path: impl AsRef<Path>) -> Result<Sqlite> {
        let path: PathBuf = path.as_ref().into();
        Ok(Sqlite { connections: Arc::new(Connections::open(path, self).await?), marks: Arc::default() })
    }
}

impl Sqlite {
    /// The default way to open a store, to adjust.
    pub fn options() -> SqliteOptions {
        SqliteOptions::default()
    }

    /// Finishes the writes in progress and closes the file, for every handle. Close the writers first.
    ///
    /// Nothing is lost without this call. With it, the last process folds the `-wal` file into the database.
    pub async fn close(&self) {
        self.connections.close().await;
    }

    /// Runs `work` on a stream in a write transaction, and saves what it did to the roster.
    async fn write<T: Send + 'static>(
        &self,
        stream: &Name,
        work: impl FnOnce(&mut StreamRow) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (name, work) = (stream.clone(), self.watched(stream, work));
        let done = self.connections.write(move |connection| StreamRow::update(connection, &name, work));
        Ok(self.note(stream, done.await?))
    }

    async fn read<T: Send + 'static>(
        &self,
        stream: &Name,
        work: impl FnOnce(&mut StreamRow) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (name, work) = (stream.clone(), self.watched(stream, work));
        let done = self.connections.read(move |connection| work(&mut StreamRow::load(connection, &name)?));
        Ok(self.note(stream, done.await?))
    }

    /// Runs `work` only on a stream that is as far as this handle has seen it by now.
    fn watched<T, W: FnOnce(&mut StreamRow) -> Result<T>>(
        &self,
        stream: &Name,
        work: W,
    ) -> impl FnOnce(&mut StreamRow) -> Result<(T, Watermark)> + use<T, W> {
        let mark = self.marks.of(stream);
        move |row| {
            mark.map_or(Ok(()), |mark| mark.check(&row.roster))?;
            Ok((work(row)?, Watermark::of(&row.roster)))
        }
    }

    fn note<T>(&self, stream: &Name, (value, mark): (T, Watermark)) -> T {
        self.marks.raise(stream, mark);
        value
    }
}

impl Store for Sqlite {
    async fn open_stream(&self, stream: &Name, fresh: Roster) -> Result<Roster> {
        let (sought, created) = (stream.clone(), stream.clone());
        if !self.connections.read(move |connection| sql::has_stream(connection, &sought)).await? {
            self.connections
                .write(move |connection| sql::create_stream(connection, &created, &fresh))
                .await?;
        }
        self.read(stream, |row| Ok(row.roster.clone())).await
    }

    async fn roster(&self, stream: &Name) -> Result<(Roster, Millis)> {
        self.read(stream, |row| Ok((row.roster.clone(), sql::now()))).await
    }

    async fn change_roster(&self, stream: &Name, change: Change) -> Result<(Incarnation, Roster)> {
        let begins_history = matches!(change, Change::NewHistory { .. });
        let apply = move |row: &mut StreamRow| Ok((row.change_roster(&change)?, row.roster.clone()));
        if !begins_history {
            return self.write(stream, apply).await;
        }
        let name = stream.clone();
        let changed = self.connections.write(move |connection| StreamRow::update(connection, &name, apply));
        changed.await.inspect(|_| self.marks.forget(stream))
    }

    async fn sequence(&self, stream: &Name) -> Result<Position> {
        self.read(stream, |row| Ok(row.roster.seen)).await
    }

    async fn reserve(&self, stream: &Name, ticket: Ticket, count: u32) -> Result<Grant> {
        self.write(stream, move |row| row.reserve(ticket, count)).await
    }

    async fn append(&self, stream: &Name, ticket: Ticket, append: Append) -> Result<Appended> {
        self.write(stream, move |row| row.append(ticket, append)).await
    }

    async fn settle(&self, stream: &Name, ticket: Ticket) -> Result<Outcome> {
        self.write(stream, move |row| row.settle(ticket)).await
    }

    async fn entries(&self, stream: &Name, page: Page, limit: Limit) -> Result<Fetched> {
        self.read(stream, move |row| row.entries(page, limit)).await
    }

    async fn survey(&self) -> Result<Vec<Survey>> {
        self.connections.read(sql::survey).await
    }
}
