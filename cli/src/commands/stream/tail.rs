//! `plimsoll tail`

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll::store::CursorStore;
use plimsoll::{Cursor, Entry, Error, Id, Name, Options, Plimsoll, Position, Reader};
use serde::Serialize;

use crate::Verdict;
use crate::name::NameArgument;
use crate::store::{BusArgument, StreamArgument, find_stream, on_store};
use crate::terminal::{self, json_line, printable};

/// Print a stream's persisted entries in order: ID, writer and data, separated by tabs
///
/// Control characters are escaped. Use --json to get the data exactly. For an adopted table, the writer is the
/// table's name and the data is the row as JSON. For a room's event, they are the room's name and the event.
#[derive(clap::Args)]
pub struct Tail {
    #[command(flatten)]
    target: StreamArgument,
    /// Start beyond this position [default: at the first entry that was not trimmed]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    after: Option<i64>,
    /// Start at this durable cursor, or at --after if that is further, and move it past what is printed
    #[arg(long, value_name = "NAME")]
    cursor: Option<NameArgument>,
    /// How long this keeps the cursor from others if it is killed or paused
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = humantime::parse_duration)]
    lease: Duration,
    /// Wait for more entries instead of exiting
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON line per entry
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    bus: BusArgument,
    /// Record a trace for check-trace in this folder
    #[arg(long, value_name = "FOLDER")]
    trace: Option<PathBuf>,
}

#[derive(Serialize)]
struct Line<'a> {
    id: Id,
    writer: &'a Name,
    /// `null` unless the data is UTF-8.
    data: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data_base64: Option<String>,
}

/// How long to wait for live writers to vouch for what they have committed.
pub const CATCH_UP: Duration = Duration::from_secs(1);

impl Tail {
    pub async fn run(self) -> Result<Verdict> {
        let options = self.trace.iter().fold(Options::default().lease(self.lease), Options::trace);
        let (store, options) = self.bus.apply(&self.target.store, options)?;
        on_store!(store, false, options, |db| self.tail(&db).await).map(|()| Verdict::Fine)
    }

    async fn tail<S: CursorStore>(&self, db: &Plimsoll<S>) -> Result<()> {
        let (interrupted, mut reader, mut cursor) = (terminal::interruption()?, None, None);
        let work = async {
            let start = self.find_start(db).await?;
            let reader = reader.insert(db.reader(self.target.stream.as_str()).await?);
            if let Some(name) = &self.cursor {
                cursor = Some(self.take_cursor(reader, name.as_str()).await?);
            }
            let after = self.after.map(Position::new).max(cursor.as_ref().map(Cursor::position));
            self.print(reader, cursor.as_ref(), after.unwrap_or(start)).await
        };
        let result = tokio::select! {
            () = interrupted => if self.follow { Ok(()) } else { Err(terminal::Interrupted.into()) },
            result = work => result,
        };
        if let Some(cursor) = cursor {
            // If this fails, the lease runs out instead.
            _ = tokio::time::timeout(self.lease, cursor.release()).await;
        }
        if let Some(reader) = reader {
            reader.flush_trace().await;
        }
        result
    }

    async fn find_start(&self, db: &Plimsoll<impl CursorStore>) -> Result<Position> {
        let mut has_waited = false;
        loop {
            match self.patiently(async || find_stream(db, &self.target.stream).await).await? {
                Ok(status) => {
                    if status.writers.iter().any(|writer| writer.outsiders) {
                        writeln!(
                            io::stderr(),
                            "The stream is held back until its table is guarded by `plimsoll adopt`."
                        )?;
                    }
                    return Ok(status.trimmed);
                }
                Err(problem) => {
                    ensure!(self.follow, problem);
                    if !std::mem::replace(&mut has_waited, true) {
                        writeln!(io::stderr(), "{problem}. Waiting for it.")?;
                    }
                }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// With `--follow` it stands by for as long as another holder lives. Without, only for one that has died.
    async fn take_cursor<S: CursorStore>(&self, reader: &Reader<S>, name: &str) -> Result<Cursor<S>> {
        let held = match reader.try_cursor(name).await {
            Err(held @ Error::CursorHeld { .. }) => held,
            taken => return Ok(taken?),
        };
        writeln!(io::stderr(), "{held}. Waiting for it.")?;
        if let Error::CursorHeld { remaining, .. } = held
            && !self.follow
        {
            tokio::time::sleep(remaining + Duration::from_millis(10)).await;
            return Ok(reader.try_cursor(name).await?);
        }
        Ok(self.patiently(async || reader.cursor(name).await).await?)
    }

    async fn print<S: CursorStore>(
        &self,
        reader: &Reader<S>,
        cursor: Option<&Cursor<S>>,
        mut position: Position,
    ) -> Result<()> {
        let end = if self.follow { None } else { Some(reader.catch_up(CATCH_UP).await?) };
        loop {
            let batch = self.patiently(async || reader.read(position).await).await?;
            let mut text = Vec::new();
            batch.entries.iter().try_for_each(|entry| self.format(&mut text, entry))?;
            tokio::task::spawn_blocking(move || io::stdout().write_all(&text))
                .await?
                .context("cannot print")?;
            position = batch.position;
            if let Some(cursor) = cursor {
                self.patiently(async || cursor.ack(position).await).await?;
            }
            if end.is_some_and(|end| position >= end) {
                return Ok(());
            }
            reader.wait_beyond(position).await?;
            // A cursor that was lost meanwhile must not print what its next holder prints too.
            if let Some(cursor) = cursor {
                cursor.ack(position).await?;
            }
        }
    }

    /// `--follow` outlasts a restart of the server.
    async fn patiently<T>(&self, call: impl AsyncFn() -> plimsoll::Result<T>) -> plimsoll::Result<T> {
        loop {
            match call().await {
                Err(error)
                    if self.follow && !error.is_lasting() && !matches!(error, Error::CursorLost(_)) =>
                {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                result => return result,
            }
        }
    }

    fn format(&self, out: &mut Vec<u8>, entry: &Entry) -> io::Result<()> {
        if !self.json {
            let writer = printable(entry.writer.as_str().as_bytes());
            return writeln!(out, "{}\t{writer}\t{}", entry.id, printable(&entry.data));
        }
        let data = std::str::from_utf8(&entry.data).ok();
        let data_base64 = data.is_none().then(|| BASE64_STANDARD.encode(&entry.data));
        json_line(out, &Line { id: entry.id, writer: &entry.writer, data, data_base64 })
    }
}
