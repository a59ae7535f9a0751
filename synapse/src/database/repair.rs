//! What every command that changes Synapse's database has in common: the schema's version, and short transactions.

use std::cell::Cell;
use std::time::{Duration, Instant};

use plimsoll::rusqlite::{self, ErrorCode, OpenFlags};
use plimsoll::tokio_postgres::{self, error::SqlState};

use super::connection::Value;
use super::{Database, Location};
use crate::{Error, Result};

/// The schema's version, and that of its compatibility, in Synapse 1.163.
const KNOWN_SCHEMA: (i64, i64) = (94, 84);

/// Stale statistics must not lead to a scan, and neither a lock that Synapse holds nor a paused process of ours may
/// keep ours for long.
const SETTINGS: &str = "SELECT set_config('lock_timeout', '200ms', true), set_config('enable_seqscan', 'off', true),
                               set_config('idle_in_transaction_session_timeout', '10s', true), set_config('jit', 'off', true)";

/// Shows how far a call has come: what it is doing, how much of that is done, and out of about how much.
pub type Show<'a> = &'a mut dyn FnMut(&str, u64, u64);

/// A database whose schema is known, open to be measured or changed.
///
/// ```no_run
/// use plimsoll_synapse::Config;
/// use plimsoll_synapse::database::Repair;
///
/// # async fn example() -> plimsoll_synapse::Result<()> {
/// let repair = Repair::dry_run(&Config::read(&["homeserver.yaml".into()])?.database()?).await?;
/// for room in repair.rooms().await? {
///     let planned = repair.compress(&room, &mut |_, _, _| {}).await?;
///     println!("{} rows would become {}", planned.rows_before, planned.rows_after);
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Repair {
    pub(crate) database: Database,
    pub(crate) applies: bool,
    is_in_transaction: Cell<bool>,
}

impl Repair {
    /// Calls on it only say what they would do.
    pub async fn dry_run(location: &Location) -> Result<Self> {
        Self { database: Database::open(location).await?, applies: false, is_in_transaction: Cell::default() }
            .checked()
            .await
    }

    /// Calls on it change the database. A SQLite file must not be open elsewhere, and cannot be until this is dropped.
    pub async fn applying(location: &Location) -> Result<Self> {
        let this = Self {
            database: Database::connect(location, OpenFlags::SQLITE_OPEN_READ_WRITE).await?,
            applies: true,
            is_in_transaction: Cell::default(),
        };
        if !this.database.is_postgres() {
            // In WAL mode each connection keeps a shared lock on the file, even while it is idle.
            for statement in
                ["PRAGMA foreign_keys = ON", "PRAGMA locking_mode = EXCLUSIVE", "BEGIN EXCLUSIVE", "COMMIT"]
            {
                let done = this.database.execute(statement, &[]).await;
                done.map_err(|error| if is_contention(&error) { Error::StillRunning } else { error })?;
            }
        }
        this.checked().await
    }

    /// Runs `work` on one snapshot.
    pub(crate) async fn snapshot<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.within("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", work).await
    }

    /// Runs `work` in a transaction, and then leaves a live server alone for half as long. It fails with
    /// [`Error::Contended`] if it met a lock. Synapse may have been upgraded since the last one.
    pub(crate) async fn transact<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let started = Instant::now();
        let checked = async {
            self.check_version().await?;
            work.await
        };
        let result = self.within("BEGIN ISOLATION LEVEL READ COMMITTED", checked).await;
        if self.database.is_postgres() {
            let pause = if matches!(result, Err(Error::Contended)) {
                Duration::from_millis(200)
            } else {
                started.elapsed() / 2
            };
            tokio::time::sleep(pause).await;
        }
        result
    }

    /// Locks the rows that `select` finds. SQLite's one lock is ours already.
    pub(crate) async fn lock(&self, select: &str, mode: &str, values: &[Value<'_>]) -> Result<bool> {
        self.database
            .exists(&format!("{select} {}", if self.database.is_postgres() { mode } else { "" }), values)
            .await
    }

    /// Deletes at most `rows` of those that meet `condition`.
    pub(crate) async fn delete_some(
        &self,
        table: &str,
        condition: &str,
        values: &[Value<'_>],
        rows: u32,
    ) -> Result<u64> {
        let some = format!("FROM {table} WHERE {condition} LIMIT {rows}");
        let found = match self.database.is_postgres() {
            true => format!("ctid = ANY (ARRAY(SELECT ctid {some}))"),
            false => format!("rowid IN (SELECT rowid {some})"),
        };
        self.database.execute(&format!("DELETE FROM {table} WHERE {found}"), values).await
    }

    async fn within<T>(&self, begin: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let database = &self.database;
        let transaction = async {
            // A caller who dropped a call has left its transaction open.
            if self.is_in_transaction.replace(true) {
                _ = database.execute("ROLLBACK", &[]).await;
            }
            for statement in if database.is_postgres() { vec![begin, SETTINGS] } else { vec!["BEGIN"] } {
                database.execute(statement, &[]).await?;
            }
            let value = work.await?;
            database.execute("COMMIT", &[]).await.map(|_| value)
        };
        let result = transaction.await;
        if result.is_err() {
            _ = database.execute("ROLLBACK", &[]).await;
        }
        self.is_in_transaction.set(false);
        result.map_err(|error| if is_contention(&error) { Error::Contended } else { error })
    }

    async fn checked(self) -> Result<Self> {
        self.check_version().await?;
        if !self.database.has("state_groups").await? {
            return Err(Error::Unsuitable(
                "the state tables are in another database, and that is not supported".into(),
            ));
        }
        Ok(self)
    }

    async fn check_version(&self) -> Result<()> {
        let version = self
            .database
            .number("SELECT CAST(version AS bigint) FROM schema_version", &[])
            .await?
            .unwrap_or(0);
        let compatibility = "SELECT CAST(compat_version AS bigint) FROM schema_compat_version";
        if version != KNOWN_SCHEMA.0
            || self.database.number(compatibility, &[]).await? != Some(KNOWN_SCHEMA.1)
        {
            return Err(Error::Unsuitable(format!(
                "the database has schema version {version}, and this release knows only {}, compatible with {}: that of Synapse 1.163",
                KNOWN_SCHEMA.0, KNOWN_SCHEMA.1
            )));
        }
        Ok(())
    }
}

fn is_contention(error: &Error) -> bool {
    let Error::Database(cause) = error else { return false };
    let codes =
        [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED, SqlState::T_R_SERIALIZATION_FAILURE];
    cause.downcast_ref().and_then(tokio_postgres::Error::code).is_some_and(|code| codes.contains(code))
        || cause.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) == Some(ErrorCode::DatabaseBusy)
}
