//! What `watch` shows: a table in a terminal, and JSON lines in a pipe.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use plimsoll_synapse::replication::{Finding, Standing, Subscription};
use serde::Serialize;

use super::audit::{at, in_words};
use super::metrics::Snapshot;
use crate::terminal::{json_line, printable, thousands};

pub struct Screen {
    is_table: bool,
    pub latest: tokio::sync::watch::Sender<Snapshot>,
    /// What the table has under it.
    findings: VecDeque<String>,
    drawn: String,
}

#[derive(Serialize)]
struct StandingLine<'a> {
    kind: &'static str,
    ms: u64,
    #[serde(flatten)]
    standing: &'a Standing,
}

impl Screen {
    pub fn new(json: bool) -> Self {
        let latest = tokio::sync::watch::Sender::new(Snapshot { is_connected: true, ..Snapshot::default() });
        Self {
            is_table: !json && io::stdout().is_terminal(),
            latest,
            findings: VecDeque::new(),
            drawn: String::new(),
        }
    }

    pub fn tell(&mut self, findings: Vec<Finding>) -> Result<()> {
        for finding in findings {
            self.latest
                .send_modify(|latest| latest.losses += u64::from(matches!(finding, Finding::Loss { .. })));
            if self.is_table {
                self.findings.push_front(in_words(&finding).lines().next().unwrap_or("").to_owned());
                self.findings.truncate(5);
            } else {
                json_line(&mut io::stdout(), &finding)?;
            }
        }
        Ok(())
    }

    pub fn show(&mut self, standings: Vec<Standing>) -> io::Result<()> {
        let (out, ms) = (&mut io::stdout().lock(), Subscription::now());
        if self.is_table {
            let table = self.table(&standings, ms);
            if table != self.drawn {
                write!(out, "\x1b[H\x1b[J{table}")?;
                self.drawn = table;
            }
        } else {
            let mut changed =
                standings.iter().filter(|standing| !self.latest.borrow().standings.contains(standing));
            changed
                .try_for_each(|standing| json_line(out, &StandingLine { kind: "stream", ms, standing }))?;
        }
        self.latest.send_modify(|latest| latest.standings = standings);
        out.flush()
    }

    fn table(&self, standings: &[Standing], now: u64) -> String {
        let mut lines = vec![format!("{:<24} {:>12} {:>8}  writers", "stream", "upto", "lag")];
        for Standing { stream, upto, lag, writers, blocker, .. } in standings {
            let position = |(writer, at): (&String, &Option<i64>)| {
                format!("{writer} {}", at.map_or("?".to_owned(), |at| at.to_string()))
            };
            let writers: Vec<_> = writers.iter().map(position).collect();
            lines.push(format!("{stream:<24} {upto:>12} {:>8}  {}", thousands(*lag), writers.join(", ")));
            if let Some(blocker) = blocker {
                let seconds = now.saturating_sub(blocker.since_ms.unwrap_or(now)) / 1000;
                lines.push(format!(
                    "  STALLED by {} for {seconds} s,{}",
                    blocker.writer,
                    at("since", blocker.since_ms)
                ));
            }
        }
        if !self.latest.borrow().is_connected {
            lines.push("Redis is not heard; trying again.".into());
        } else if standings.is_empty() {
            lines.push("Nothing heard yet. Synapse is silent until someone writes.".into());
        }
        lines.iter().chain(&self.findings).map(|line| printable(line.as_bytes()) + "\n").collect()
    }
}
