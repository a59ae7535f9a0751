//! `plimsoll tail`

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll::{Entry, Id, Name, Options, Plimsoll, Position, Reader, Sqlite};
use serde::Serialize;

use crate::Verdict;
use crate::store::{StoreArgument, missing_stream};
use crate::terminal::{self, json_line, printable};

/// Print a stream's persisted entries in order: ID, writer and data, separated by tabs
///
/// Control characters are escaped. Use --json to get the data exactly.
#[derive(clap::Args)]
pub struct Tail {
    #[command(flatten)]
    store: StoreArgument,
    /// The stream's name
    stream: Name,
    /// Start beyond this position
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    after: Option<i64>,
    /// Start at this durable cursor, or at --after if that is further, and move it past what is printed
    #[arg(long, value_name = "NAME")]
    cursor: Option<Name>,
    /// Wait for more entries instead of exiting
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON line per entry
    #[arg(long)]
    json: bool,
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

impl Tail {
    pub async fn run(self) -> Result<Verdict> {
        let options = self.trace.iter().fold(Options::default(), Options::trace);
        let interrupted = terminal::interruption()?;
        let work = async |db: &Plimsoll<_>| {
            let mut started = None;
            let result = tokio::select! {
                () = interrupted => if self.follow { Ok(()) } else { Err(anyhow!("interrupted")) },
                result = async { self.print(started.insert(self.reader(db).await?)).await } => result,
            };
            if let Some(reader) = started {
                reader.flush_trace().await;
            }
            result
        };
        self.store.with(false, options, work).await.map(|()| Verdict::Fine)
    }

    async fn reader(&self, db: &Plimsoll<Sqlite>) -> Result<Reader<Sqlite>> {
        if let Some(problem) = missing_stream(db, &self.stream).await? {
            ensure!(self.follow, problem);
            writeln!(io::stderr(), "{problem}. Waiting for it.")?;
            while missing_stream(db, &self.stream).await?.is_some() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(db.reader(self.stream.as_str()).await?)
    }

    async fn print(&self, reader: &Reader<Sqlite>) -> Result<()> {
        let mut position = self.after.map_or(Position::BEGINNING, Position::new);
        let mut cursor = None;
        if let Some(name) = &self.cursor {
            position = position.max(cursor.insert(reader.cursor(name.as_str()).await?).position());
        }
        let end = reader.refresh().await?;
        loop {
            let batch = reader.read(position).await?;
            let mut text = Vec::new();
            batch.entries.iter().try_for_each(|entry| self.format(&mut text, entry))?;
            tokio::task::spawn_blocking(move || io::stdout().write_all(&text))
                .await?
                .context("cannot print")?;
            if let Some(cursor) = cursor.as_ref().filter(|cursor| batch.position != cursor.position()) {
                cursor.ack(batch.position).await?;
            }
            position = batch.position;
            if self.follow {
                reader.wait_beyond(position).await?;
            } else if position >= end {
                return Ok(());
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
