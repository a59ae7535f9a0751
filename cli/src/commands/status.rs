//! `plimsoll status`

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::{Blocker, Options, StreamStatus};

use crate::Verdict;
use crate::store::StoreArgument;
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
        let streams = self.store.with(false, Options::default(), async |db| Ok(db.status().await?)).await?;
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
    writeln!(
        out,
        "stream {}: persisted upto {}, sequence at {}",
        status.stream, status.upto, status.sequence
    )?;
    if let Some(Blocker { writer, id, held_for, .. }) = &status.blocker {
        writeln!(
            out,
            "  held back by writer {writer}, which has had ID {id} open for {:.1} s",
            held_for.as_secs_f64()
        )?;
    }
    for writer in &status.writers {
        write!(out, "  writer {}: max token {}, ", writer.name, writer.max)?;
        if writer.lease_left.is_zero() {
            writeln!(out, "lease has run out; any running reader or writer may evict it")?;
        } else {
            writeln!(out, "lease ends in {:.1} s", writer.lease_left.as_secs_f64())?;
        }
    }
    status.cursors.iter().try_for_each(|(name, position)| writeln!(out, "  cursor {name}: at {position}"))
}
