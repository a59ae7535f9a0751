//! The docs run: their scenarios are replayed, and their table of mutants is what the checker finds.

use plimsoll_model::stream::*;
use plimsoll_model::{Limits, room, safeguard};

#[test]
fn the_page_lists_each_mutant_with_its_shortest_counterexample() {
    let page = include_str!("../../docs/mutants.md");
    let limits = Limits::default();
    for mutant in plimsoll_model::Mutant::all() {
        let steps = match mutant {
            plimsoll_model::Mutant::Stream(it) => {
                check(&it.world(), &limits, |_| {}).counterexample.unwrap().actions().len()
            }
            plimsoll_model::Mutant::Safeguard(it) => {
                safeguard::check(&it.world(), &limits, |_| {}).counterexample.unwrap().moves().len()
            }
            plimsoll_model::Mutant::Room(it) => {
                room::check(&it.world(), &limits, |_| {}).counterexample.unwrap().moves().len()
            }
        };
        let row = format!("| `{mutant}` | {} | `{}` | {steps} |", mutant.mistake(), mutant.breaks());
        assert!(page.contains(&row), "docs/mutants.md should have:\n{row}");
    }
    assert_eq!(
        page.lines().filter(|line| line.starts_with("| `")).count(),
        plimsoll_model::Mutant::all().count()
    );
}

#[test]
fn the_protocols_examples_do_what_they_say() {
    let blocks = include_str!("../../docs/protocol.md").split("```scenario").skip(1);
    let examples: Vec<_> = blocks.map(|block| block.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 10);
    for example in examples {
        let scenario: Scenario = example.parse().unwrap_or_else(|error| panic!("{error} in{example}"));
        let mut replay = scenario.replay();
        for frame in &mut replay {
            assert_eq!(
                frame.unwrap_or_else(|error| panic!("{error} in{example}")).violations,
                [],
                "{example}"
            );
        }
        assert_eq!(replay.stall(), None, "{example}");
    }
}
