//! The quick suite, whose state counts `docs/verification.md` pins.

use plimsoll_model::machine::{self, Family};
use plimsoll_model::stream::*;
use plimsoll_model::{Limits, Suite, room, safeguard};

const VERIFICATION: &str = include_str!("../../docs/verification.md");

fn row_of(world: &World) -> String {
    format!("| `{}` | {world} | ", world.name)
}

/// The page pins each count. A change in one means that the protocol or the model has changed.
#[test]
fn the_quick_suite_is_exhaustive_and_has_the_pinned_state_counts() {
    let mut wrong_rows = Vec::new();
    for world in World::of(Suite::Quick) {
        let report = check(&world, &Limits::default(), |_| {});
        assert_eq!(report.counterexample.map(|found| found.to_string()), None, "{}", world.name);
        assert!(report.exhaustive, "{}", world.name);
        assert!(
            report.witnesses.len() >= 3 && report.witnesses.iter().all(|&(_, reached)| reached),
            "{:?}",
            report.witnesses
        );

        let pinned = VERIFICATION.lines().find_map(|line| line.strip_prefix(&row_of(&world)));
        if pinned.map(|count| count.replace([',', ' ', '|'], ""))
            != Some(report.size.unique_states.to_string())
        {
            wrong_rows.push(format!("{}{} |", row_of(&world), report.size.unique_states));
        }
    }
    assert!(wrong_rows.is_empty(), "docs/verification.md should have:\n{}", wrong_rows.join("\n"));
}

#[test]
fn the_safeguards_worlds_are_exhaustive_and_have_the_pinned_state_counts() {
    check_and_compare(safeguard::World::of);
}

#[test]
fn the_rooms_worlds_are_exhaustive_and_have_the_pinned_state_counts() {
    check_and_compare(room::World::of);
}

fn check_and_compare<F: Family>(worlds: fn(Suite) -> Vec<machine::World<F>>) {
    let row = |world: &machine::World<F>| format!("| `{}` | {world} | ", world.name);
    let mut rows: Vec<_> = worlds(Suite::Deep).iter().map(row).collect();
    for world in worlds(Suite::Quick) {
        let report = machine::check(&world, &Limits::default(), |_| {});
        assert_eq!(report.counterexample.map(|found| found.to_string()), None, "{}", world.name);
        assert!(
            report.exhaustive && report.witnesses.iter().all(|&(_, reached)| reached),
            "{:?}",
            report.witnesses
        );
        rows.push(format!("{}{} |", row(&world), report.size.unique_states));
    }
    rows.retain(|row| !VERIFICATION.replace(',', "").contains(&row.replace(',', "")));
    assert!(rows.is_empty(), "docs/verification.md should have:\n{}", rows.join("\n"));
}

#[test]
fn the_deep_suite_has_the_bounds_that_the_page_gives() {
    for world in World::of(Suite::Deep) {
        assert!(
            VERIFICATION.contains(&row_of(&world)),
            "docs/verification.md should have:\n{}",
            row_of(&world)
        );
    }
}
