//! `plimsoll replay`

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use plimsoll_model::stream::{Frame, Mutant, Scenario, Violation};

use crate::Verdict;
use crate::terminal::json_line;

const STEPS: &str = "\
Headers:  writers a b | readers r | direction down | store recording | store lean | bus down | pages N
Writes:   request a [N] [direct] [keyed] | reserve a [N] [keyed] | write a [N] [keyed]
          take, stamp, assign, receive, land, ack, commit, abort, cut, cancel, settle: a [ID|2nd]
Bus:      announce a r | delay a | deliver a r | lose a
Roster:   join a [as b] [late] | renew a [late] | poll r [late] | arrive a | leave a | evict a | sample
Others:   skip N | crash a | start r | crash-store [N] | plan r | fetch r | timeout r
Checks:   expect a upto N [min N] [max N] | expect safe N";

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
        let place = || self.file.display().to_string();
        let scenario = self.read().with_context(place)?.with_mutant(self.mutant);
        let (mut out, mut replay) = (BufWriter::new(io::stdout().lock()), scenario.replay());
        let mut violations: Vec<(usize, Violation)> = Vec::new();
        let mut last_step = 0;
        for frame in &mut replay {
            let frame = frame.with_context(place)?;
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
        for (step, violation) in &violations {
            let out: &mut dyn Write = if self.json { &mut io::stderr() } else { &mut io::stdout() };
            writeln!(out, "Step {step} breaks {violation}")?;
        }
        Ok(if violations.is_empty() { Verdict::Fine } else { Verdict::Violation })
    }

    fn read(&self) -> Result<Scenario> {
        let source: Box<dyn Read> = if self.file.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.file)?)
        };
        let mut bytes = Vec::new();
        source.take(Scenario::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        anyhow::ensure!(bytes.len() <= Scenario::MAX_BYTES, "a scenario may have 16 MiB at most");
        let text = std::str::from_utf8(&bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            anyhow!("line {line}: this is not UTF-8; save the file in that encoding")
        })?;
        Ok(text.parse()?)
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
