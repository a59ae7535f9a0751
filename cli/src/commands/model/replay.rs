//! `plimsoll replay`

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use plimsoll_model::machine::{self, Family};
use plimsoll_model::stream::{Frame, Scenario, Violation};
use plimsoll_model::{Mutant, read_scenario, room, safeguard};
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
Runs:     safeguard WORLD | room WORLD, and then moves as `plimsoll check --mutant NAME` prints them";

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
        self.read().and_then(|text| self.replay(&text)).with_context(|| self.file.display().to_string())
    }

    fn replay(&self, text: &str) -> Result<Verdict> {
        let about = match (safeguard::Run::is_in(text), room::Run::is_in(text)) {
            (true, _) => About::Safeguard,
            (_, true) => About::Room,
            _ => About::Stream,
        };
        match (about, self.mutant) {
            (About::Stream, None) => self.of_stream(text.parse()?),
            (About::Stream, Some(Mutant::Stream(mutant))) => {
                self.of_stream(text.parse::<Scenario>()?.with_mutant(Some(mutant)))
            }
            (About::Safeguard, None) => self.of_machine(text.parse::<safeguard::Run>()?),
            (About::Safeguard, Some(Mutant::Safeguard(mutant))) => {
                self.of_machine(text.parse::<safeguard::Run>()?.with_mutant(Some(mutant)))
            }
            (About::Room, None) => self.of_machine(text.parse::<room::Run>()?),
            (About::Room, Some(Mutant::Room(mutant))) => {
                self.of_machine(text.parse::<room::Run>()?.with_mutant(Some(mutant)))
            }
            (_, Some(mutant)) => {
                bail!(
                    "{mutant} is a mutant of {}s, and this is about a {}",
                    About::of(mutant).noun(),
                    about.noun()
                )
            }
        }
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

    fn of_machine<F: Family>(&self, run: machine::Run<F>) -> Result<Verdict> {
        let (mut out, mut step, mut printed) = (io::stdout().lock(), 0, Ok(()));
        let mut violations: Vec<(usize, machine::Violation<F::Invariant>)> = Vec::new();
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

#[derive(Clone, Copy)]
enum About {
    Stream,
    Safeguard,
    Room,
}

impl About {
    const fn of(mutant: Mutant) -> Self {
        match mutant {
            Mutant::Stream(_) => Self::Stream,
            Mutant::Safeguard(_) => Self::Safeguard,
            Mutant::Room(_) => Self::Room,
        }
    }

    const fn noun(self) -> &'static str {
        match self {
            Self::Stream => "stream",
            Self::Safeguard => "safeguard",
            Self::Room => "room",
        }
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
