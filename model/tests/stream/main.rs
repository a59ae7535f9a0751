//! Tests of the model itself. The suites run in the `tests` package, beside the page that pins their sizes.

mod checker;
mod mutants;
mod scenarios;

use plimsoll_model::stream::*;
use plimsoll_model::{Limits, ScenarioError};

fn replay(text: &str) -> Result<Vec<Frame>, ScenarioError> {
    text.parse::<Scenario>()?.replay().collect()
}

fn run(world: &World) -> Report {
    check(world, &Limits::default(), |_| {})
}

/// What is broken at the end of a scenario.
fn final_violations(scenario: &Scenario) -> Result<Vec<Violation>, ScenarioError> {
    let mut replay = scenario.replay();
    let mut violations = replay.by_ref().last().unwrap()?.violations;
    violations.extend(replay.stall());
    Ok(violations)
}
