//! `plimsoll replay`

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use plimsoll_model::stream::{Frame, Scenario, Violation};
use plimsoll_model::{Mutant, read_scenario, room};
use serde_json::json;

use crate::Verdict;
use crate::terminal::json_line;

const STEPS: &str = "\
Headers:  writers a b | readers r | direction down | store recording | store lean | bus down | pages N
Writes:   request a [N] [direct] [keyed] | reserve a [N] [keyed] | write a [N] [keyed]
          take, stamp, assign, receive, land, ack, commit, abort, cut, cancel, settle: a [ID|2nd]
Bus:      announce a r | delay a | deliver a r | lose a
Roster:   join a [as b] [late] | renew a [late] | poll r [late] | arrive a | leave a | evict a | sample
Others:   skip N | crash a | start r | crash-store [N] | plan r | fetch r | timeout r
Checks:   expect a upto N [min N] [max N] | expect safe N
Rooms:    room WORLD, and then moves as `plimsoll check --mutant NAME` prints them";

/// Run a scenario, and show every node's positions after each step
#[derive(clap::Args)]
#[command(after_help = STEPS)]
pub struct Replay {
    /// The scenario, or - for standard input
    file: PathBuf,
    /// Let this mutant take the steps
    #[arg(long, value_name = "NAME")]
    mutant: Option<Mutant>,
    /// Print one JSON line per step
    #[arg(long)]
    json: bool,
}

impl Replay {
    pub fn run(self) -> Result<Verdict> {
        let replay = |text: String| match (room::Run::is_in(&text), self.mutant) {
            (false, None) => self.of_stream(text.parse()?),
            (false, Some(Mutant::Stream(mutant))) => {
                self.of_stream(text.parse::<Scenario>()?.with_mutant(Some(mutant)))
            }
            (true, None) => self.of_room(text.parse()?),
            (true, Some(Mutant::Room(mutant))) => {
                self.of_room(text.parse::<room::Run>()?.with_mutant(Some(mutant)))
            }
            (false, Some(mutant)) => bail!("{mutant} is a mutant of rooms, and this is about a stream"),
            (true, Some(mutant)) => bail!("{mutant} is a mutant of streams, and this is about a room"),
        };
        self.read().and_then(replay).with_context(|| self.file.display().to_string())
    }

    fn of_stream(&self, scenario: Scenario) -> Result<Verdict> {
        let (mut out, mut replay) = (BufWriter::new(io::stdout().lock()), scenario.replay());
        let mut violations: Vec<(usize, Violation)> = Vec::new();
        let mut last_step = 0;
        for frame in &mut replay {
            let frame = frame?;
            if self.json {
                json_line(&mut out, &frame)?
            } else {
                print_frame(&mut out, &frame)?
            }
            last_step = frame.step;
            for violation in frame.violations {
                if violations.iter().all(|(_, known)| known.invariant != violation.invariant) {
                    violations.push((frame.step, violation));
                }
            }
        }
        out.flush()?;
        violations.extend(replay.stall().map(|stall| (last_step, stall)));
        self.conclude(&violations)
    }

    fn of_room(&self, run: room::Run) -> Result<Verdict> {
        let (mut out, mut step, mut printed) = (io::stdout().lock(), 0, Ok(()));
        let mut violations: Vec<(usize, room::Violation)> = Vec::new();
        let replayed = run.replay(|line, state, mut broken| {
            step += 1;
            let state: Vec<_> = state.lines().collect();
            if printed.is_ok() && self.json {
                printed = json_line(&mut out, &json!({"step": step, "line": line, "state": state}));
            } else if printed.is_ok() {
                printed = writeln!(out, "{step:>3}  {line:<28} {}", state.join(" | "));
            }
            broken.retain(|new| violations.iter().all(|(_, known)| known.invariant != new.invariant));
            violations.extend(broken.into_iter().map(|violation| (step, violation)));
        });
        printed?;
        replayed?;
        self.conclude(&violations)
    }

    fn conclude(&self, violations: &[(usize, impl std::fmt::Display)]) -> Result<Verdict> {
        for (step, violation) in violations {
            let out: &mut dyn Write = if self.json { &mut io::stderr() } else { &mut io::stdout() };
            writeln!(out, "Step {step} breaks {violation}")?;
        }
        Ok(if violations.is_empty() { Verdict::Fine } else { Verdict::Violation })
    }

    fn read(&self) -> Result<String> {
        let source: Box<dyn Read> = if self.file.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.file)?)
        };
        Ok(read_scenario(source)?)
    }
}

fn print_frame(out: &mut impl Write, frame: &Frame) -> io::Result<()> {
    write!(out, "{:>3}  {:<18} safe {}", frame.step, frame.line, frame.safe)?;
    for (name, at) in &frame.nodes {
        write!(out, " | {name} upto {}", at.upto)?;
        if let Some((min, max)) = at.min.zip(at.max) {
            write!(out, " min {min} max {max}")?;
        }
    }
    writeln!(out)
}
