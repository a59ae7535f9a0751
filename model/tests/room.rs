//! The rooms' mutants. The worlds themselves run with the quick suite.

use plimsoll_model::Limits;
use plimsoll_model::room::*;
use plimsoll_spec::room::{Commit, Forest, Group, Head, HopLimit, Invariant, Plan, Rolling, Step, Unused};

#[test]
fn every_invariant_has_a_mutant() {
    for &invariant in Invariant::ALL {
        assert!(Mutant::ALL.iter().any(|mutant| mutant.breaks() == invariant), "{invariant}");
    }
}

#[test]
fn each_mutant_is_caught_and_its_run_harms_only_the_mutant() {
    let mut ruled_out = Vec::new();
    for &mutant in Mutant::ALL {
        let found = check(&mutant.world(), &Limits::default(), |_| {}).counterexample;
        let found = found.unwrap_or_else(|| panic!("{mutant} survives"));
        let run: Run = found.to_string().parse().unwrap();
        assert_eq!(
            run.clone().with_mutant(Some(mutant)).violation().map(|found| found.invariant),
            Some(mutant.breaks())
        );
        let real = run.replay(|_, state, violations| assert_eq!(violations, [], "{found}{state}"));
        ruled_out.extend(real.is_err().then_some(mutant.name()));
    }
    // The cure for these is that the real rules do not offer one of their moves.
    let cured =
        ["look-up-once", "no-pruning", "big-transaction", "no-guard", "unlocked-guard", "forget-progress"];
    assert_eq!(ruled_out, cured);
}

#[test]
fn a_run_names_the_line_that_cannot_happen() {
    let run: Run =
        "\u{feff}# deleting\r\nroom  room-deletion\r\n\r\njob begins\r\nbury p\r\n".parse().unwrap();
    let error = run.replay(|_, _, _| {}).unwrap_err();
    assert!(error.line == 5 && error.cause.contains("`job is ended`"), "{error}");
    assert!("room lobby".parse::<Run>().unwrap_err().cause.contains("room-sends"));
}

#[test]
fn a_limit_is_never_called_exhaustive() {
    let mut limits = Limits::default();
    limits.states = Some(10);
    assert!(!check(&World::named("room-sends").unwrap(), &limits, |_| {}).exhaustive);
}

/// 32 events, and then 10,000 users who are invited and join.
#[test]
fn purging_every_other_group_of_a_large_room_inflates_it_only_under_the_mutant() {
    let (mut commit, mut state) = (Commit::on(Head::default(), HopLimit::default()), Rolling::default());
    for event in 0..20_032_u16 {
        state = commit.add(event, Some(event.min(16 + event / 2)), &commit.head.numbers(), &state);
    }
    let mut written = Forest::default();
    commit.groups.into_iter().for_each(|(group, delta)| written.insert(group, delta).unwrap());
    let survives = |group: Group| group.0.is_multiple_of(2);

    let (mut forest, mut rows) = (written.clone(), vec![written.rows()]);
    for is_purge in [true, false] {
        let plan = if is_purge {
            Plan::purge(&forest, survives, Unused::Prune)
        } else {
            Plan::compress(&forest, HopLimit::default())
        };
        for step in plan.in_batches(&forest, 500).steps() {
            forest.apply(step);
            assert!(forest.rows() <= rows[0] && forest.longest_chain() <= 100);
        }
        rows.push(forest.rows());
    }
    assert!((2..=20_032).step_by(14).map(Group).all(|group| forest.state(group) == written.state(group)));

    let steps: Vec<Step<_, _>> = snapshot_survivors(&written, survives);
    steps.iter().for_each(|step| written.apply(step));
    rows.push(written.rows());
    assert_eq!(rows, [40_262, 30_262, 30_123, 49_994_918]);
}
