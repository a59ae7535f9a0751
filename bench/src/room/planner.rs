//! How the planner's time and memory grow.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use plimsoll_spec::room::{Commit, Forest, Head, HopLimit, Plan, Rolling, Unused};

use crate::rounds::figure;

/// Each size has a process of its own, whose peak is then that size's.
pub fn compare() -> Result<()> {
    println!("\n### Purging every other group, and then compressing\n");
    println!("| Groups | Rows | Purge, s | Compression, s | Most memory, MiB |\n|--:|--:|--:|--:|--:|");
    for groups in ["10000", "100000", "1000000"] {
        let status =
            std::process::Command::new(std::env::current_exe()?).args(["--plan", groups]).status()?;
        ensure!(status.success(), "planning failed");
    }
    Ok(())
}

/// A room in which each user is invited and joins.
pub fn plan(groups: u32) -> Result<()> {
    let (mut commit, mut state, mut forest) =
        (Commit::on(Head::default(), HopLimit::default()), Rolling::default(), Forest::default());
    for event in 0..groups {
        state = commit.add(event, Some(event / 2), &commit.head.numbers(), &state);
    }
    commit.groups.into_iter().try_for_each(|(group, delta)| forest.insert(group, delta))?;
    let rows = forest.rows();
    let mut time = |plan: fn(&Forest<u32, u32>) -> Plan<u32, u32>| {
        let started = Instant::now();
        plan(&forest).steps().iter().for_each(|step| forest.apply(step));
        started.elapsed().as_secs_f64()
    };
    let purge = time(|forest| Plan::purge(forest, |group| group.0 % 2 == 0, Unused::Prune));
    let compression = time(|forest| Plan::compress(forest, HopLimit::default()));
    let peak = crate::catch_up::memory("VmHWM:").context("cannot read the peak")? >> 20;
    println!(
        "| {} | {} | {purge:.3} | {compression:.3} | {peak} |",
        figure(groups.into()),
        figure(rows as f64)
    );
    Ok(())
}
