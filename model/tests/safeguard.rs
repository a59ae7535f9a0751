//! The safeguards' mutants, and runs that show their limits. The worlds themselves run with the quick suite.

use std::collections::HashSet;

use plimsoll_model::safeguard::*;
use plimsoll_model::{Limits, room};
use plimsoll_spec::stream::Safeguard;

fn last_state(run: &str) -> String {
    let mut last = String::new();
    let keep = |_: &str, state, violations: Vec<Violation>| {
        assert_eq!(violations, []);
        last = state;
    };
    run.parse::<Run>().unwrap().replay(keep).unwrap();
    last
}

#[test]
fn every_invariant_has_a_mutant() {
    for &invariant in Safeguard::ALL {
        assert!(Mutant::ALL.iter().any(|mutant| mutant.breaks() == invariant), "{invariant}");
    }
}

#[test]
fn no_two_mutants_or_worlds_share_a_name() {
    let mut names = HashSet::new();
    assert!(plimsoll_model::Mutant::all().all(|mutant| names.insert(mutant.name())));
    let mut worlds = World::all().map(|world| world.name).chain(room::World::all().map(|world| world.name));
    assert!(worlds.all(|name| names.insert(name)));
}

#[test]
fn each_mutant_is_caught_and_its_run_harms_only_the_mutant() {
    for &mutant in Mutant::ALL {
        let found = check(&mutant.world(), &Limits::default(), |_| {}).counterexample;
        let found = found.unwrap_or_else(|| panic!("{mutant} survives"));
        let run: Run = found.to_string().parse().unwrap();
        assert_eq!(
            run.clone().with_mutant(Some(mutant)).violation().map(|found| found.invariant),
            Some(mutant.breaks())
        );
        // The real rules may also cure it by not offering one of its moves.
        _ = run.replay(|_, state, violations| assert_eq!(violations, [], "{found}{state}"));
    }
}

#[test]
fn a_run_belongs_to_the_family_that_it_names() {
    assert!(Run::is_in("safeguard pages") && !Run::is_in("room room-sends") && !Run::is_in("writers a"));
    assert!("safeguard room-sends".parse::<Run>().unwrap_err().cause.contains("failover"));
    assert!("room pages".parse::<Run>().is_err());
}

#[test]
fn a_gap_refuses_a_process_after_a_dump_and_not_after_a_restart() {
    for (failure, is_refused) in [("is dumped and restored", true), ("restarts", false)] {
        let state =
            last_state(&format!("safeguard restore\na reserves\na rolls back\nthe store {failure}\na forks"));
        assert_eq!(state.contains("a: refused"), is_refused, "{state}");
    }
}

#[test]
fn a_holder_that_wakes_after_a_takeover_and_a_trim_stands_by() {
    let state = last_state(
        "safeguard cursor-trim
         p wants a cursor at the beginning
         p claims it
         time passes
         q reads the cursor
         q claims it
         q reads a page
         q reads what is gone
         q commits
         a trim through 2 is planned
         the trim deletes
         p reads a page
         p reads what is gone
         p rereads the cursor",
    );
    assert!(state.contains("p: stands by"), "{state}");
}
