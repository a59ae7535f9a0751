//! One stream: Synapse's belief, and the lines and times that explain it.

use std::collections::{BTreeMap, VecDeque};

use plimsoll_spec::synapse::Belief;

use super::capture::Command;
use super::{Blocker, Evidence, Finding, Line, Standing};

/// How many lines are kept of those that wait, and of those that moved upto.
const KEPT_LINES: usize = 2048;
/// Without times, a stream has stalled once this many newer positions have been announced while one waits.
const UNTIMED_PATIENCE: u64 = 25;

#[derive(Clone, Debug)]
pub struct Tracker {
    stream: &'static str,
    pub belief: Belief,
    last_words: BTreeMap<String, Evidence>,
    /// The lines that announced a new highest position which upto has not reached, with their ranks among such lines.
    waiting: VecDeque<(i64, u64, Evidence)>,
    highest: Option<i64>,
    rank: u64,
    /// Each line that moved upto, with from where and to where.
    moves: VecDeque<(Option<i64>, i64, Evidence)>,
    stall: Option<Stall>,
    now: Option<u64>,
}

#[derive(Clone, Debug)]
struct Stall {
    writer: String,
    position: Option<i64>,
    upto: i64,
    lag: u64,
    since_ms: Option<u64>,
    lines: Vec<Evidence>,
}

impl Tracker {
    pub fn new(stream: &'static str, belief: Belief) -> Self {
        let (last_words, waiting, highest, rank, moves, stall, now) = Default::default();
        Self { stream, belief, last_words, waiting, highest, rank, moves, stall, now }
    }

    pub fn hear(&mut self, line: &Line, command: Command, patience: u64) -> Vec<Finding> {
        let end = line.text.floor_char_boundary(200);
        let evidence = Evidence { line: line.number, ms: line.ms, text: line.text[..end].to_owned() };
        let (before, mut findings) = (self.belief.upto(), Vec::new());
        let (writer, number) = match command {
            Command::Row { writer, id, .. } => {
                if self.belief.hear_row(writer, id) {
                    findings.push(self.loss(writer, id, &evidence));
                }
                (writer, id)
            }
            Command::Position { writer, previous, new, .. } => {
                self.belief.hear_position(writer, previous, new);
                (writer, new)
            }
            _ => return findings,
        };
        self.note(before, number, &evidence);
        self.now = self.now.max(line.ms);

        if let Some(mut stall) = self.stall.take() {
            let still_blocks = self.belief.blockers().iter().any(|(blocker, _)| *blocker == stall.writer);
            if self.overdue(patience).is_none() || !still_blocks {
                stall.lines.push(evidence.clone());
                findings.push(self.report(stall, true));
            } else {
                self.stall = Some(Stall { lag: stall.lag.max(self.lag()), ..stall });
            }
        }
        match self.last_words.get_mut(writer) {
            Some(last) => *last = evidence,
            None => _ = self.last_words.insert(writer.to_owned(), evidence),
        }
        self.look_for_stall(patience);
        findings
    }

    pub fn tick(&mut self, now: u64, patience: u64) {
        self.now = self.now.max(Some(now));
        self.look_for_stall(patience);
    }

    pub fn finish(mut self) -> Option<Finding> {
        self.stall.take().map(|stall| self.report(stall, false))
    }

    pub fn standing(&self) -> Option<Standing> {
        Some(Standing {
            stream: self.stream,
            upto: self.belief.upto()?,
            lag: self.lag(),
            writers: self.belief.writers().map(|(writer, position)| (writer.to_owned(), position)).collect(),
            blocker: self
                .stall
                .as_ref()
                .map(|stall| Blocker { writer: stall.writer.clone(), since_ms: stall.since_ms }),
        })
    }

    fn note(&mut self, before: Option<i64>, number: i64, line: &Evidence) {
        let upto = self.belief.upto().unwrap_or(number);
        if Some(upto) > before {
            self.moves.drain(..self.moves.len().saturating_sub(KEPT_LINES));
            self.moves.push_back((before, upto, line.clone()));
        }
        if Some(number) > self.highest {
            (self.highest, self.rank) = (Some(number), self.rank + 1);
            if number > upto {
                self.waiting.push_back((number, self.rank, line.clone()));
            }
        }
        while self.waiting.pop_front_if(|(number, ..)| *number <= upto).is_some() {}
        if self.waiting.len() > KEPT_LINES {
            self.waiting = std::mem::take(&mut self.waiting).into_iter().step_by(2).collect();
        }
    }

    /// The line that has waited longest, if that is too long.
    fn overdue(&self, patience: u64) -> Option<&Evidence> {
        let (_, rank, line) = self.waiting.front()?;
        let is_overdue = match line.ms.zip(self.now) {
            Some((then, now)) => now.saturating_sub(then) >= patience,
            None => self.rank - rank >= UNTIMED_PATIENCE,
        };
        is_overdue.then_some(line)
    }

    fn look_for_stall(&mut self, patience: u64) {
        if self.stall.is_none()
            && let Some((first, upto)) = self.overdue(patience).zip(self.belief.upto())
            && let Some(&(writer, position)) = self.belief.blockers().first()
        {
            let lines = self.last_words.get(writer).into_iter().chain([first]).cloned().collect();
            self.stall = Some(Stall {
                writer: writer.to_owned(),
                position,
                upto,
                lag: self.lag(),
                since_ms: first.ms,
                lines,
            });
        }
    }

    fn report(&self, Stall { writer, position, upto, lag, since_ms, lines }: Stall, ended: bool) -> Finding {
        let seconds = since_ms.zip(self.now).map(|(then, now)| now.saturating_sub(then) as f64 / 1000.0);
        Finding::Stall { stream: self.stream, writer, position, upto, lag, since_ms, seconds, ended, lines }
    }

    fn loss(&self, writer: &str, id: i64, row: &Evidence) -> Finding {
        let passed = self.moves.iter().rfind(|&&(from, to, _)| from < Some(id) && id <= to);
        let lines = passed.map(|(.., line)| line).into_iter().chain([row]).cloned().collect();
        let upto = self.belief.upto().unwrap_or(id);
        Finding::Loss { stream: self.stream, writer: writer.to_owned(), id, upto, ms: row.ms, lines }
    }

    fn lag(&self) -> u64 {
        self.belief
            .highest()
            .zip(self.belief.upto())
            .map_or(0, |(highest, upto)| highest.max(upto).abs_diff(upto))
    }
}
