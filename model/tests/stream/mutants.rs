use plimsoll_spec::stream::Invariant;

use super::*;

#[test]
fn every_invariant_has_a_mutant() {
    for &invariant in Invariant::ALL {
        assert!(Mutant::ALL.iter().any(|mutant| mutant.breaks() == invariant), "{invariant}");
    }
}

#[test]
fn each_mutant_is_caught_and_the_real_protocol_passes_its_schedule() {
    for &mutant in Mutant::ALL {
        let found = run(&mutant.world()).counterexample.unwrap_or_else(|| panic!("{mutant} survives"));
        assert_eq!(found.violation().invariant, mutant.breaks());

        let real: Scenario = found.to_string().parse().unwrap();
        let mutated = final_violations(&real.clone().with_mutant(Some(mutant))).unwrap();
        assert!(mutated.contains(found.violation()), "{found}");
        match final_violations(&real) {
            Ok(violations) => assert_eq!(violations, [], "{found}"),
            // The cure for this one is that the schedule cannot happen.
            Err(error) => {
                assert!(mutant == Mutant::LockAfterId && error.cause.contains("ordering key"), "{error}")
            }
        }
    }
}

#[test]
fn the_real_protocol_holds_in_each_mutants_world() {
    for mutant in Mutant::ALL {
        let mut world = mutant.world();
        world.mutant = None;
        assert!(run(&world).exhaustive, "{mutant}");
    }
}

#[test]
fn a_counterexample_is_a_scenario_with_a_sentence() {
    let found = run(&Mutant::NoEpoch.world()).counterexample.unwrap();
    let expected = "\
# Mutant no-epoch: Nodes ignore epochs, and so miss a new writer.
writers a
join b
reserve b
announce b a
# Breaks persisted-upto: a says that nothing can still appear at or below 2, but b can still commit ID 2. \
A reader would lose it.
";
    assert_eq!(found.to_string(), expected);
}
