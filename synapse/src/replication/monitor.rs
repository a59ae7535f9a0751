//! Follows every stream as Synapse does, and tells of stalls and losses.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_spec::synapse::Belief;
use serde::Serialize;

use super::Line;
use super::capture::Command;
use super::tracker::Tracker;
use crate::database::{Database, status};
use crate::streams::STREAMS;
use crate::{Config, Error, Result};

const MOST_WRITERS: usize = 1000;

/// What Synapse believes of its streams, as far as a listener can tell.
///
/// ```
/// use std::time::Duration;
///
/// use plimsoll_synapse::replication::{Capture, Finding, Monitor};
///
/// let capture = "1000 POSITION events p1 5 5\n1000 POSITION events p2 5 5\n\
///                2000 POSITION events p1 9 9\n9000 POSITION events p1 12 12\n";
/// let mut monitor = Monitor::new(Duration::from_secs(2));
/// for line in Capture::new(capture.as_bytes()) {
///     monitor.hear(&line?)?;
/// }
/// assert!(matches!(&monitor.finish()[..], [Finding::Stall { writer, upto: 5, .. }] if writer == "p2"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Monitor {
    streams: BTreeMap<&'static str, Tracker>,
    /// What is known of each stream before anything is heard.
    start: BTreeMap<&'static str, Belief>,
    patience: u64,
    commands: u64,
    damaged: Option<(u64, u64)>,
}

/// Something that went wrong.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finding {
    /// Something that was announced stayed beyond persisted upto for too long.
    #[non_exhaustive]
    Stall {
        /// The stream.
        stream: &'static str,
        /// The writer that held it back.
        writer: String,
        /// That writer's position, if it had been heard.
        position: Option<i64>,
        /// Where the stream stood.
        upto: i64,
        /// The most that it was behind.
        lag: u64,
        /// When the first write was held up, if the lines have times.
        since_ms: Option<u64>,
        /// For how long.
        seconds: Option<f64>,
        /// Whether it was seen to end.
        ended: bool,
        /// The writer's last word, the first write that waited, and the line that ended it.
        lines: Vec<Evidence>,
    },
    /// A row was announced after persisted upto had passed its ID, so those who follow the stream never get it.
    #[non_exhaustive]
    Loss {
        /// The stream.
        stream: &'static str,
        /// The row's writer.
        writer: String,
        /// The row's ID.
        id: i64,
        /// Where the stream stood.
        upto: i64,
        /// When the row was announced.
        ms: Option<u64>,
        /// The line that took the stream past the ID, unless that is long ago, and the row.
        lines: Vec<Evidence>,
    },
}

/// A line that shows a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Evidence {
    /// Its number.
    pub line: u64,
    /// Its time.
    pub ms: Option<u64>,
    /// Its first 200 characters.
    pub text: String,
}

/// Where one stream stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Standing {
    /// The stream.
    pub stream: &'static str,
    /// Persisted upto.
    pub upto: i64,
    /// How far the highest position is beyond that.
    pub lag: u64,
    /// Each writer's position, if it is known.
    pub writers: BTreeMap<String, Option<i64>>,
    /// Who has stalled it.
    pub blocker: Option<Blocker>,
}

/// The writer that has stalled a stream.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Blocker {
    /// Its name.
    pub writer: String,
    /// When the first write was held up.
    pub since_ms: Option<u64>,
}

/// A writer has begun below the position that it had. It may after a restart, and does after a restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retreat {
    /// The stream.
    pub stream: &'static str,
    /// The position that the writer had.
    pub from: i64,
    sequence: &'static str,
}

impl Retreat {
    /// The last value of the stream's sequence, if that has gone back too. What was heard before then holds no more.
    pub async fn set_back_to(&self, database: &Database) -> Result<Option<i64>> {
        if !database.is_postgres() {
            return Ok(None);
        }
        let last = database.number(&format!("SELECT last_value FROM {}", self.sequence), &[]).await?;
        Ok(last.filter(|&last| last < self.from))
    }
}

impl Monitor {
    /// It calls a stream stalled once an announcement has waited for `patience`.
    pub fn new(patience: Duration) -> Self {
        let (streams, start, commands, damaged) = Default::default();
        Self {
            streams,
            start,
            patience: patience.as_millis().try_into().unwrap_or(u64::MAX),
            commands,
            damaged,
        }
    }

    /// Counts the writers of `config` before they are heard. One that is silent from the start can then be named.
    pub fn expect(&mut self, config: &Config) {
        for stream in STREAMS {
            let belief = self.start.entry(stream.name).or_default();
            config.writers_of(stream).iter().for_each(|writer| belief.expect(writer, None));
        }
    }

    /// Forgets what it has heard, and begins where a Synapse process would that started now. So a stall that began
    /// earlier shows with the next write.
    pub async fn start_from(&mut self, database: &Database, config: Option<&Config>) -> Result<()> {
        for stream in STREAMS {
            let belief = status::belief_at_start(database, stream, config).await?;
            self.streams.insert(stream.name, Tracker::new(stream.name, belief));
        }
        Ok(())
    }

    /// Whether `line`, which it has not heard yet, takes a writer back.
    pub fn retreat_in(&self, line: &Line) -> Option<Retreat> {
        let Command::Position { stream, writer, new, .. } = line.command() else { return None };
        let stream = STREAMS.iter().find(|known| known.name == stream)?;
        let from = self.streams.get(stream.name)?.belief.writers().find(|&(known, _)| known == writer)?.1?;
        (new < from).then_some(Retreat { stream: stream.name, from, sequence: stream.sequence })
    }

    /// Takes in one line, and returns the losses that it shows and the stalls that it ends.
    pub fn hear(&mut self, line: &Line) -> Result<Vec<Finding>> {
        let command = line.command();
        self.commands += u64::from(!matches!(command, Command::Noise | Command::Damaged));
        let name = match command {
            Command::Row { stream, .. } | Command::Position { stream, .. } => stream,
            Command::Gap => return Ok(self.finish()),
            Command::Damaged => {
                self.damaged.get_or_insert((0, line.number)).0 += 1;
                ""
            }
            Command::Other | Command::Noise => "",
        };
        line.ms.into_iter().for_each(|now| self.tick(now));
        let Some(stream) = STREAMS.iter().find(|stream| stream.name == name) else { return Ok(Vec::new()) };
        let fresh = || Tracker::new(stream.name, self.start.get(name).cloned().unwrap_or_default());
        let tracker = self.streams.entry(stream.name).or_insert_with(fresh);
        let findings = tracker.hear(line, command, self.patience);
        if tracker.belief.writers().len() > MOST_WRITERS {
            return Err(Error::Unsuitable(format!(
                "line {}: stream {name} has over {MOST_WRITERS} writers",
                line.number
            )));
        }
        Ok(findings)
    }

    /// Lets time pass, in milliseconds since 1970.
    pub fn tick(&mut self, now: u64) {
        self.streams.values_mut().for_each(|tracker| tracker.tick(now, self.patience));
    }

    /// Returns the stalls that have not ended, and forgets what it has heard.
    pub fn finish(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.streams).into_values().filter_map(Tracker::finish).collect()
    }

    /// Each stream of which anything is known.
    pub fn standings(&self) -> Vec<Standing> {
        self.streams.values().filter_map(Tracker::standing).collect()
    }

    /// How many of the lines were commands of Synapse's.
    pub fn commands(&self) -> u64 {
        self.commands
    }

    /// How many lines named RDATA or POSITION and could not be read, and the number of the first.
    pub fn damaged(&self) -> Option<(u64, u64)> {
        self.damaged
    }
}
