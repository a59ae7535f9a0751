//! The cost of one write (request, grant, commit) behind an open ID, by how many wait there and by the gaps
//! between them. The cases take turns, and each figure is a median.

use std::hint::black_box;
use std::time::Instant;

use plimsoll_spec::stream::*;

const ROUNDS: usize = 5;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cases = [(10_000, 0), (1_000_000, 0), (10_000, 1), (1_000_000, 1), (1_000_000, 1_000_000_000_000)];
    let mut samples = cases.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (&(writes, gap), samples) in cases.iter().zip(&mut samples) {
            samples.push(nanoseconds_per_write(writes, gap)?);
        }
    }
    println!("{:>9} {:>14} {:>9}", "writes", "gap", "ns each");
    for ((writes, gap), mut samples) in cases.into_iter().zip(samples) {
        samples.sort();
        println!("{writes:>9} {gap:>14} {:>9}", samples[ROUNDS / 2]);
    }
    Ok(())
}

/// The open ID commits at the end, and that is timed too.
fn nanoseconds_per_write(writes: u32, gap: i64) -> Result<u128, Box<dyn std::error::Error>> {
    let mut roster = Roster::new(History::new(1), Direction::Up);
    let join = Change::Join { name: "a".parse()?, lease: Millis::new(1) };
    let incarnation = roster.apply(&join, roster.seen, Millis::new(0))?;
    let (mut node, epoch) = (Node::new(&roster), roster.epoch);
    node.step(&Input::Joined { incarnation, roster })?;
    let reserve = |node: &mut Node, value| -> Result<Input, Box<dyn std::error::Error>> {
        let attempt = node.step(&Input::Request)?.send.ok_or("no ticket")?.attempt;
        let grant = Grant::new(Span::from(Id::new(value).ok_or("no ID")?).into(), epoch);
        node.step(&Input::Granted { attempt, grant: grant.clone() })?;
        Ok(Input::Committed { attempt, grant })
    };

    let (first_commit, started) = (reserve(&mut node, 2)?, Instant::now());
    for number in 1..=i64::from(writes) {
        let commit = reserve(&mut node, 2 + number * (gap + 1))?;
        black_box(node.step(&commit)?);
    }
    node.step(&first_commit)?;
    assert!(!node.is_held_back());
    Ok(started.elapsed().as_nanos() / u128::from(writes))
}
