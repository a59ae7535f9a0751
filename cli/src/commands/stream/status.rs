//! `plimsoll status`

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::store::Session;
use plimsoll::{Blocker, Options, Position, StreamStatus};

use super::cursor::print_cursor;
use crate::Verdict;
use crate::store::{StoreArgument, on_store};
use crate::terminal::json_line;

/// Show each stream's position, writers and cursors, and who holds it back
#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    store: StoreArgument,
    /// Print one JSON line per stream
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self) -> Result<Verdict> {
        let streams = on_store!(self.store, false, Options::default(), |db| Ok(db.status().await?))?;
        let mut out = io::stdout().lock();
        if streams.is_empty() && !self.json {
            writeln!(out, "The store has no streams.")?;
        }
        for stream in &streams {
            if self.json { json_line(&mut out, stream)? } else { print_stream(&mut out, stream)? }
        }
        Ok(Verdict::Fine)
    }
}

fn print_stream(out: &mut impl Write, status: &StreamStatus) -> io::Result<()> {
    write!(out, "stream {}: persisted upto {}, sequence at {}", status.stream, status.upto, status.sequence)?;
    if status.trimmed != Position::BEGINNING {
        write!(out, ", trimmed through {}", status.trimmed)?;
    }
    writeln!(
        out,
        "{}",
        status.table.as_ref().map(|table| format!(", in table {table}")).unwrap_or_default()
    )?;
    if status.writers.iter().any(|writer| writer.outsiders) {
        writeln!(
            out,
            "  held back until its table is guarded; run `plimsoll adopt` once every writer uses plimsoll"
        )?;
    } else if let Some(blocker) = &status.blocker {
        print_blocker(out, blocker)?;
    }
    for writer in status.writers.iter().filter(|writer| !writer.outsiders) {
        write!(out, "  writer {}: max token {}, ", writer.name, writer.max)?;
        if writer.lease_left.is_zero() {
            writeln!(out, "lease has run out; any running reader or writer may evict it")?;
        } else {
            writeln!(out, "lease ends in {:.1} s", writer.lease_left.as_secs_f64())?;
        }
    }
    status.cursors.iter().try_for_each(|cursor| write!(out, "  ").and_then(|()| print_cursor(out, cursor)))
}

fn print_blocker(
    out: &mut impl Write,
    Blocker { writer, id, open, session, held_for, .. }: &Blocker,
) -> io::Result<()> {
    let seconds = held_for.as_secs_f64();
    write!(out, "  held back by writer {writer}, which ")?;
    if !open {
        return writeln!(out, "has not vouched for ID {id}, and last renewed {seconds:.1} s ago");
    }
    write!(out, "has had ID {id} open for {seconds:.1} s")?;
    match session {
        Some(Session::Backend(pid)) => writeln!(out, " in backend {pid}"),
        Some(Session::Prepared(name)) => {
            writeln!(
                out,
                " in prepared transaction {name:?}; only COMMIT PREPARED or ROLLBACK PREPARED ends that"
            )
        }
        _ => writeln!(out),
    }
}
