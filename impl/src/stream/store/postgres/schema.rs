//! The schema's name, its version, and bringing it up to date.

use std::fmt::Write;
use std::sync::Arc;

use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::statement::Columns;
use crate::{Error, Result};

/// Each takes the tables to its version. Add entries; never edit one that was released.
const MIGRATIONS: [(i64, &str); 2] = [
    (2, concat!(include_str!("sql/migrations/2.sql"), include_str!("../../../room/sql/tables.sql"))),
    (3, concat!(include_str!("sql/migrations/3.sql"), include_str!("../../../room/sql/purged.sql"))),
];

/// The functions and views. They are installed anew with each version, so a change here needs a new one.
const ROUTINES: &str = concat!(
    include_str!("sql/checks.sql"),
    include_str!("sql/fence.sql"),
    include_str!("sql/guard.sql"),
    include_str!("sql/history.sql"),
    include_str!("sql/roster.sql"),
    include_str!("sql/writes.sql"),
    include_str!("sql/streams.sql"),
    include_str!("sql/pages.sql"),
    include_str!("sql/consumers.sql"),
    include_str!("sql/scripts.sql"),
    include_str!("../../../room/sql/guard.sql"),
);

const VERSION: i64 = MIGRATIONS[MIGRATIONS.len() - 1].0;
/// The releases of this many earlier versions can use this one too. Set it with each migration, and test it on their code.
const USABLE_BACK: i64 = 0;

#[derive(Clone, Debug)]
pub struct Schema(Arc<str>);

impl Schema {
    /// The name goes into the bodies of functions, so it may hold nothing that needs escaping.
    pub fn named(name: &str) -> Result<Self> {
        let is_plain = name.bytes().all(|letter| matches!(letter, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if is_plain && (1..=63).contains(&name.len()) && !name.starts_with("pg_") {
            return Ok(Self(name.into()));
        }
        Err(Error::Invalid(
            "a schema's name has 1 to 63 lowercase letters, digits and _, and does not start with pg_".into(),
        ))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The SQL is written for a schema named `plimsoll`.
    pub fn qualify(&self, sql: &str) -> String {
        sql.replace("plimsoll.", &format!("\"{}\".", self.0))
    }

    /// One statement, so it is atomic however it is sent. Its lock makes processes that start at once take turns.
    pub fn script(&self) -> String {
        let name = &self.0;
        let mut script = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;\nDO $migration$\nDECLARE\n    older_relations oid[];\nBEGIN\n\
             PERFORM pg_advisory_xact_lock(hashtextextended('plimsoll migration {name}', 0));\n\
             IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{name}') THEN\n    CREATE SCHEMA \"{name}\";\nEND IF;\n\
             IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '{name}' AND tablename = 'version') THEN\n    \
             CREATE TABLE plimsoll.version AS SELECT 0 AS version;\nEND IF;\n\
             IF (SELECT version FROM plimsoll.version) >= {VERSION} THEN\n    RETURN;\nEND IF;\n\
             older_relations := ARRAY(SELECT oid FROM pg_class WHERE relnamespace = '\"{name}\"'::regnamespace);\n"
        );
        for (version, migration) in MIGRATIONS {
            _ = write!(
                script,
                "\nIF (SELECT version FROM plimsoll.version) < {version} THEN\n\n{migration}\nEND IF;\n"
            );
        }
        let grants = include_str!("sql/grants.sql");
        self.qualify(&format!(
            "{script}\n{ROUTINES}\n{grants}\n\
             UPDATE plimsoll.version SET version = {VERSION}, usable_back = {USABLE_BACK};\nEND $migration$;\nCOMMIT;\n"
        ))
    }

    pub async fn prepare(&self, client: &Client, may_migrate: bool) -> Result<()> {
        let look = "SELECT current_setting('server_version_num')::bigint, pg_is_in_recovery(),
                           EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'version')";
        let server = client.query_typed_one(look, &[(&self.name(), Type::TEXT)]).await?;
        if server.column::<i64>(0)? < 140_000 {
            return Err(Error::Unsuitable("the server is older than PostgreSQL 14; upgrade it".into()));
        }
        if server.column(1)? {
            return Err(is_standby());
        }
        let (mut version, mut usable_back) = (0, None);
        if server.column(2)? {
            let read =
                "SELECT version::bigint, (to_jsonb(v)->>'usable_back')::bigint FROM plimsoll.version v";
            let row = client.query_typed_one(&self.qualify(read), &[]).await?;
            (version, usable_back) = (row.column(0)?, row.nullable(1)?);
        }
        if !is_behind(version, usable_back)? {
            Ok(())
        } else if may_migrate {
            Ok(client.batch_execute(&self.script()).await?)
        } else {
            let state = if version == 0 { "no plimsoll store" } else { "an older plimsoll store" };
            Err(Error::Unsuitable(format!(
                "the database has {state} in schema {}; check the schema's name, or let a writer migrate it, \
                 or run the SQL that `plimsoll schema` prints",
                self.0
            )))
        }
    }
}

pub fn is_behind(found: i64, usable_back: Option<i64>) -> Result<bool> {
    crate::store::is_behind(found, usable_back, VERSION)
}

pub fn is_standby() -> Error {
    Error::Unavailable(
        "the server is a standby or the session is read-only, so it cannot be written or trusted to be \
         up to date; connect to the primary"
            .into(),
    )
}
