//! `plimsoll check`

mod bounds;
mod subject;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use plimsoll_model::stream::{World, random_walk};
use plimsoll_model::{Limits, Mutant, Progress, Suite};
use serde::Serialize;

use self::bounds::Bounds;
use self::subject::{Found, Subject};
use crate::Verdict;
use crate::progress::Bar;
use crate::terminal::{json_line, thousands};

/// Check the protocol in every interleaving of small worlds
#[derive(clap::Args)]
pub struct Check {
    /// Which worlds: quick takes minutes, deep up to an hour [default: quick]
    #[arg(long, conflicts_with_all = ["bounds", "random"])]
    suite: Option<SuiteName>,
    /// Only this world of the suites
    #[arg(long, value_name = "NAME", conflicts_with_all = ["mutant", "random"])]
    world: Option<String>,
    /// Break one rule, and print the shortest run that shows the harm
    #[arg(long, value_name = "NAME")]
    mutant: Option<Mutant>,
    /// Take this many random runs instead, by default of 8 writers and 5,000 IDs with every fault
    #[arg(long, value_name = "RUNS", conflicts_with_all = ["max_states", "timeout", "threads"])]
    random: Option<NonZeroUsize>,
    /// The seed of the first random run
    #[arg(long, value_name = "N", requires = "random")]
    seed: Option<u64>,
    /// Give up on a world after expanding this many states
    #[arg(long, value_name = "N")]
    max_states: Option<usize>,
    /// Give up on a world after this long, such as 90s or 5m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Search on this many threads [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Print one JSON line per world
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    bounds: Bounds,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SuiteName {
    Quick,
    Deep,
}

#[derive(Serialize)]
struct Line<'a> {
    world: &'a str,
    unique_states: Option<usize>,
    depth: usize,
    seconds: f64,
    exhaustive: bool,
    violations: Vec<&'static str>,
}

impl Check {
    pub fn run(self) -> Result<Verdict> {
        let worlds = self.worlds()?;
        match (self.random, &worlds[0]) {
            (Some(runs), Subject::Stream(world)) => self.walk(world, runs.get()),
            _ => self.search(&worlds),
        }
    }

    fn worlds(&self) -> Result<Vec<Subject>> {
        let base = match (&self.world, self.mutant) {
            (Some(name), _) => Subject::named(name)?,
            (None, Some(Mutant::Safeguard(mutant))) => Subject::Safeguard(mutant.world()),
            (None, Some(Mutant::Room(mutant))) => Subject::Room(mutant.world()),
            _ if self.random.is_some() => Subject::Stream(World::large()),
            (None, Some(Mutant::Stream(mutant))) => Subject::Stream(mutant.world()),
            (None, None) if self.bounds.are_given() => Subject::Stream(World::new("custom")),
            (None, None) if matches!(self.suite, Some(SuiteName::Deep)) => {
                return Ok(Subject::of(Suite::Deep));
            }
            (None, None) => return Ok(Subject::of(Suite::Quick)),
        };
        let Subject::Stream(base) = base else {
            if self.bounds.are_given() || self.random.is_some() {
                bail!("the worlds of safeguards and of rooms have fixed bounds, and no random runs");
            }
            return Ok(vec![base]);
        };
        let mut world = self.bounds.applied_to(base);
        if let Some(Mutant::Stream(mutant)) = self.mutant {
            world.mutant = Some(mutant);
        }
        world.validate()?;
        Ok(vec![Subject::Stream(world)])
    }

    fn search(&self, worlds: &[Subject]) -> Result<Verdict> {
        let mut limits = Limits::default();
        (limits.states, limits.time, limits.threads) =
            (self.max_states, self.timeout, self.threads.map(usize::from));
        let (started, mut states, mut cut) = (Instant::now(), 0, 0);
        for (number, world) in (1..).zip(worlds) {
            _ = writeln!(io::stderr(), "[{number}/{}] {}: {world}", worlds.len(), world.name());
            let mut bar = Bar::without_end();
            let report =
                world.check(&limits, move |progress| bar.count("states", progress.unique_states as u64));

            let ending = match (&report.counterexample, report.exhaustive) {
                (Some(_), _) => "stopped at a violation",
                (None, true) => "exhaustive, no violation",
                (None, false) => "NOT exhaustive: a limit ended it, with no violation so far",
            };
            let Progress { unique_states, depth, elapsed, .. } = report.size;
            let summary = format!("{} states in {elapsed:.1?}, {ending}", thousands(unique_states));
            let line = Line::new(world.name(), Some(unique_states), depth, elapsed, report.exhaustive);
            self.print(line, &summary, report.counterexample.as_ref())?;
            if report.counterexample.is_some() {
                return Ok(Verdict::Violation);
            }
            if let Some(mutant) = self.mutant.filter(|_| report.exhaustive) {
                _ = writeln!(
                    io::stderr(),
                    "note: these bounds are too small for {mutant} to break {}",
                    mutant.breaks()
                );
            }
            for witness in report.unreached.iter().filter(|_| report.exhaustive) {
                _ = writeln!(io::stderr(), "note: these bounds never reach the case {witness}");
            }
            (states, cut) = (states + unique_states, cut + usize::from(!report.exhaustive));
        }
        if worlds.len() > 1 && !self.json {
            let ending = if cut == 0 {
                "Every invariant holds.".into()
            } else {
                format!("A limit ended {cut} of them.")
            };
            let (states, seconds) = (thousands(states), started.elapsed().as_secs());
            writeln!(io::stdout(), "{states} states in {} worlds, {seconds} s. {ending}", worlds.len())?;
        }
        Ok(Verdict::Fine)
    }

    fn walk(&self, world: &World, runs: usize) -> Result<Verdict> {
        let Some(last_seed) = self.seed.unwrap_or(1).checked_add(runs as u64 - 1) else {
            bail!("the seeds would pass 64 bits")
        };
        for seed in self.seed.unwrap_or(1)..=last_seed {
            let started = Instant::now();
            let walk = random_walk(world, seed);
            let (name, steps) = (format!("random-seed-{seed}"), walk.actions.len());
            let ending = match &walk.counterexample {
                Some(shrunk) => format!(
                    "a violation, shrunk to {} steps; --seed {seed} repeats it",
                    shrunk.actions().len()
                ),
                None => "no violation".to_owned(),
            };
            let summary =
                format!("{} steps, {} IDs committed, {ending}", thousands(steps), thousands(walk.committed));
            self.print(
                Line::new(&name, None, steps, started.elapsed(), false),
                &summary,
                walk.counterexample.as_ref().map(Found::from).as_ref(),
            )?;
            if walk.counterexample.is_some() {
                return Ok(Verdict::Violation);
            }
        }
        Ok(Verdict::Fine)
    }

    /// With a counterexample, the whole of the text form is a scenario that `replay` accepts.
    fn print(&self, mut line: Line, summary: &str, counterexample: Option<&Found>) -> io::Result<()> {
        line.violations.extend(counterexample.map(|found| found.invariant));
        let mut out = io::stdout();
        match (self.json, counterexample) {
            (true, Some(found)) => json_line(&mut out, &line).and(write!(io::stderr(), "{}", found.text)),
            (true, None) => json_line(&mut out, &line),
            (false, Some(found)) => write!(out, "# {}: {summary}\n{}", line.world, found.text),
            (false, None) => writeln!(out, "{}: {summary}", line.world),
        }
    }
}

impl<'a> Line<'a> {
    fn new(
        world: &'a str,
        unique_states: Option<usize>,
        depth: usize,
        elapsed: Duration,
        exhaustive: bool,
    ) -> Self {
        let seconds = elapsed.as_millis() as f64 / 1000.0;
        Self { world, unique_states, depth, seconds, exhaustive, violations: Vec::new() }
    }
}
