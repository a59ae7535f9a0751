//! The places in a stream that a command can name, and waiting for its end.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use plimsoll::store::Store;
use plimsoll::{Error, Name, Plimsoll, Position, Reader, Start};

use super::status::holder_of;
use crate::store::require_stream;

/// How long live writers get to vouch for what they have committed, before anyone is named.
const CATCH_UP: Duration = Duration::from_secs(1);
/// How long an eviction may take once a lease has run out.
const EVICTION: Duration = Duration::from_secs(3);

/// How far a stream can be read.
pub struct End {
    pub position: Position,
    /// Who keeps that from covering all that was committed.
    pub holder: Option<String>,
}

impl End {
    /// Waits for a writer that has gone silent, since its lease will run out. An ID that is open may stay so for ever.
    pub async fn find<S: Store>(db: &Plimsoll<S>, reader: &Reader<S>, stream: &Name) -> Result<Self> {
        let (mut patience, mut has_waited) = (CATCH_UP, false);
        loop {
            match reader.end(patience).await {
                Err(Error::Timeout(_)) => {}
                position => return Ok(Self { position: position?, holder: None }),
            }
            let status = require_stream(db, stream).await?;
            let holder = holder_of(&status);
            let is_silent = status.blocker.as_ref().is_some_and(|blocker| !blocker.open)
                && status.writers.iter().all(|writer| !writer.outsiders);
            let Some(holder) = holder.as_ref().filter(|_| is_silent && !has_waited) else {
                return Ok(Self { position: reader.refresh().await?, holder });
            };
            // Others may have died with it.
            let leases = status.writers.iter().map(|writer| writer.lease_left);
            (patience, has_waited) = (leases.max().unwrap_or_default() + EVICTION, true);
            writeln!(io::stderr(), "The stream is {holder}. Waiting for at most {:.0} s.", patience.as_secs_f64())?;
        }
    }

    /// For a command that does what it can without the rest.
    pub fn or_note(self) -> io::Result<Position> {
        if let Some(holder) = self.holder {
            writeln!(io::stderr(), "note: what lies beyond {} is {holder}", self.position)?;
        }
        Ok(self.position)
    }
}

pub fn parse(text: &str) -> Result<Start, &'static str> {
    match text {
        "beginning" => Ok(Start::Beginning),
        "oldest" | "start" => Ok(Start::Oldest),
        "end" => Ok(Start::End),
        _ => text
            .parse()
            .map(|number| Start::After(Position::new(number)))
            .map_err(|_| "it is not a number, `beginning`, `oldest` or `end`"),
    }
}
