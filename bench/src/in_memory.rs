//! The transitions of `spec` alone.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use plimsoll_spec::stream::*;

use crate::Bench;

#[derive(Clone, Copy)]
enum Work {
    /// So many writes, this far apart, behind one open ID or not.
    Writes {
        count: u32,
        gap: i64,
        is_stuck: bool,
    },
    Synapse {
        count: u32,
        is_stuck: bool,
    },
}

pub async fn compare(bench: &Bench) -> Result<()> {
    let ours = |count, gap, is_stuck| Work::Writes { count, gap, is_stuck };
    let theirs =
        |name, count, is_stuck| bench.synapse.as_ref().map(|_| (name, Work::Synapse { count, is_stuck }));
    let turn = async |work: &Work| match *work {
        Work::Writes { count, gap, is_stuck } => Ok(writes_per_second(count, gap, is_stuck)?.into()),
        Work::Synapse { count, is_stuck } => {
            bench.synapse.as_ref().context("no Synapse")?.in_memory(count, is_stuck)
        }
    };
    let plain: Vec<_> = theirs("Synapse", 30_000, false)
        .into_iter()
        .chain([("plimsoll", ours(2_000_000, 0, false))])
        .collect();
    bench.rounds.compare("Request, receive and finish, in memory", "Writes a second", &plain, turn).await?;

    let mut stuck = vec![
        ("plimsoll, 10,000", ours(10_000, 0, true)),
        ("plimsoll, 1,000,000", ours(1_000_000, 0, true)),
        ("plimsoll, 10,000 with a gap after each", ours(10_000, 1, true)),
        ("plimsoll, 1,000,000 with a gap after each", ours(1_000_000, 1, true)),
    ];
    stuck.extend(
        [theirs("Synapse, 1,000", 1000, true), theirs("Synapse, 10,000", 10_000, true)].into_iter().flatten(),
    );
    bench.rounds.compare("Finishing IDs behind one open ID", "Writes a second", &stuck, turn).await?;

    let rosters = [("10 writers", 10), ("1,000 writers", 1000)];
    let hear = async |&writers: &u64| Ok(nanoseconds_per_announcement(writers)?.into());
    bench.rounds.compare("Handling an announcement", "Nanoseconds", &rosters, hear).await.map(drop)
}

fn writes_per_second(count: u32, gap: i64, is_stuck: bool) -> Result<f64> {
    let roster = roster_of(1)?;
    let (mut node, epoch) = (Node::new(&roster), roster.epoch);
    node.step(&Input::Joined { incarnation: Incarnation::new(1), roster })?;
    let reserve = |node: &mut Node, value| {
        let attempt = node.step(&Input::Request)?.send.context("no ticket")?.attempt;
        let grant = Grant::new(Span::from(Id::new(value).context("no ID")?).into(), epoch);
        node.step(&Input::Granted { attempt, grant: grant.clone() })?;
        anyhow::Ok(Input::Committed { attempt, grant })
    };

    let (open, started) = (is_stuck.then(|| reserve(&mut node, 2)).transpose()?, Instant::now());
    for number in 1..=i64::from(count) {
        let commit = reserve(&mut node, 2 + number * (gap + 1))?;
        black_box(node.step(&commit)?);
    }
    open.map(|commit| node.step(&commit)).transpose()?;
    ensure!(!node.is_held_back(), "the node is held back with nothing open");
    Ok(f64::from(count) / started.elapsed().as_secs_f64())
}

/// The writers take turns, and each leaves a gap. So every announcement moves one max token and the minimum.
fn nanoseconds_per_announcement(writers: u64) -> Result<f64> {
    let (roster, count) = (roster_of(writers)?, 1_000_000u32);
    let (mut node, started) = (Node::new(&roster), Instant::now());
    for number in 1..=count {
        let mut news = Announcement::new(roster.history, Incarnation::new(u64::from(number) % writers + 1));
        let position = Position::new(2 * i64::from(number));
        (news.epoch, news.seen, news.max) = (roster.epoch, position, position);
        black_box(node.step(&Input::Heard(news))?);
    }
    ensure!(node.upto().distance_to(node.seen()) == 2 * (writers - 1), "the minimum did not follow");
    Ok(started.elapsed().as_secs_f64() * 1e9 / f64::from(count))
}

fn roster_of(writers: u64) -> Result<Roster> {
    let mut roster = Roster::new(History::new(1), Direction::Up);
    for number in 0..writers {
        let join = Change::Join { name: number.to_string().parse()?, lease: Millis::new(1) };
        roster.apply(&join, roster.seen, Millis::new(0))?;
    }
    Ok(roster)
}
