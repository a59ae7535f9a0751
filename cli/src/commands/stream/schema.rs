//! `plimsoll schema`

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::Postgres;

use crate::Verdict;

/// Print the SQL that creates or upgrades the PostgreSQL schema, for an administrator to run
///
/// It needs no superuser and no extension, and running it again changes nothing.
#[derive(clap::Args)]
pub struct Schema {
    /// The schema's name
    #[arg(long, value_name = "NAME", default_value = "plimsoll")]
    schema: String,
}

impl Schema {
    pub fn run(self) -> Result<Verdict> {
        io::stdout().write_all(Postgres::options().schema(&self.schema).migration_sql()?.as_bytes())?;
        Ok(Verdict::Fine)
    }
}
