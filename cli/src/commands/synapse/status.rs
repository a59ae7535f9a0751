//! `plimsoll synapse status`

use std::io::{self, Write};

use anyhow::Result;
use plimsoll_synapse::database::{Database, status};

use super::source::DatabaseArgument;
use crate::Verdict;
use crate::terminal::{json_line, printable};

/// Compare each stream's sequence, tables and stored positions
///
/// It names what would stop a restart or stall a reader, with the cure, and then gives exit status 1.
#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    database: DatabaseArgument,
    /// Print one JSON line per stream
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self) -> Result<Verdict> {
        let (location, config) = self.database.find()?;
        let database = Database::open(&location).await?;
        if !status::sees_transactions(&database).await? {
            _ = writeln!(
                io::stderr(),
                "warning: open transactions do not show; connect to the primary, as Synapse's role or one in pg_read_all_stats"
            );
        }
        let (streams, out) = (status::survey(&database, config.as_ref()).await?, &mut io::stdout().lock());
        if streams.is_empty() {
            _ = writeln!(
                io::stderr(),
                "On SQLite, Synapse is one process and has no sequences, so no writer can hold another back."
            );
        } else if !self.json {
            writeln!(out, "{:<24} {:>12} {:>12}  stored positions", "stream", "sequence", "tables")?;
        }
        for stream in &streams {
            if self.json {
                json_line(out, stream)?;
                continue;
            }
            let [sequence, table] =
                [stream.sequence, stream.table].map(|id| id.map_or("-".to_owned(), |id| id.to_string()));
            let positions: Vec<_> =
                stream.positions.iter().map(|(writer, at)| format!("{writer} {at}")).collect();
            let mut lines =
                vec![format!("{:<24} {sequence:>12} {table:>12}  {}", stream.stream, positions.join(", "))];
            if let Some(upto) = stream.upto_at_start.filter(|_| !stream.waits_for.is_empty()) {
                lines.push(format!(
                    "  A process that starts now stays at {upto} until it hears {}.",
                    stream.waits_for.join(" and ")
                ));
            }
            for problem in &stream.problems {
                lines.extend([format!("  Problem: {}.", problem.harm), format!("  Cure: {}", problem.cure)]);
            }
            lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line.trim_end().as_bytes())))?;
        }
        Ok(if streams.iter().all(|stream| stream.problems.is_empty()) {
            Verdict::Fine
        } else {
            Verdict::Violation
        })
    }
}
