//! Runs a scenario, and shows every position after each step.

use plimsoll_spec::stream::{Invariant, Position, Positions};
use serde::Serialize;

use super::{Content, Line, Scenario, ScenarioError};
use crate::stream::{Action, System, Violation, Who};

/// A scenario being run. It yields a [`Frame`] per step, and ends after the first error.
#[derive(Debug)]
pub struct Replay<'a> {
    scenario: &'a Scenario,
    lines: &'a [Line],
    system: System,
    steps: usize,
}

/// The state after one step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Frame {
    /// The step's number, from 1. Headers, comments and expectations do not count.
    pub step: usize,
    /// The step as written, without its comment.
    pub line: String,
    /// The ground truth: just before the lowest open ID, or the sequence's value when none is open.
    pub safe: Position,
    /// Each running node.
    #[serde(serialize_with = "as_map")]
    pub nodes: Vec<(String, Positions)>,
    /// The actions that the step stood for.
    #[serde(skip)]
    pub actions: Vec<Action>,
    /// The safety invariants that do not hold now.
    #[serde(skip)]
    pub violations: Vec<Violation>,
}

fn as_map<S: serde::Serializer>(nodes: &[(String, Positions)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(nodes.iter().map(|(name, positions)| (name, positions)))
}

impl Scenario {
    /// Starts running the scenario.
    pub fn replay(&self) -> Replay<'_> {
        Replay { scenario: self, lines: &self.lines, system: System::new(&self.setup), steps: 0 }
    }
}

impl Iterator for Replay<'_> {
    type Item = Result<Frame, ScenarioError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let line = self.lines.split_off_first()?;
            match self.run(line) {
                Ok(None) => {}
                Ok(Some(frame)) => return Some(Ok(frame)),
                Err(cause) => {
                    self.lines = &[];
                    return Some(Err(ScenarioError { line: line.number, cause }));
                }
            }
        }
    }
}

impl Replay<'_> {
    /// Whether some node would stay behind for ever if the writes stopped here.
    pub fn stall(&self) -> Option<Violation> {
        self.system.violation(Invariant::Progress, &self.scenario.setup)
    }

    fn run(&mut self, line: &Line) -> Result<Option<Frame>, String> {
        let setup = &self.scenario.setup;
        let mut actions = Vec::new();
        match &line.content {
            Content::Step(step) => step.run(&mut self.system, setup, &mut actions)?,
            Content::Expect(who, claims) => {
                return claims
                    .iter()
                    .try_for_each(|(field, value)| self.expect(*who, field, *value))
                    .map(|()| None);
            }
        }
        self.steps += 1;
        let node = |who| Some((setup.name(who).to_owned(), self.system.positions(who)?));
        Ok(Some(Frame {
            step: self.steps,
            line: line.text.clone(),
            safe: self.system.safe(setup),
            nodes: setup.everyone().filter_map(node).collect(),
            actions,
            violations: self.system.safety_violations(setup).collect(),
        }))
    }

    fn expect(&self, who: Option<Who>, field: &str, expected: i64) -> Result<(), String> {
        let setup = &self.scenario.setup;
        let positions = who.and_then(|who| self.system.positions(who));
        let found = match field {
            "safe" => Some(self.system.safe(setup)),
            "upto" => positions.map(|positions| positions.upto),
            "min" => positions.and_then(|positions| positions.min),
            _ => positions.and_then(|positions| positions.max),
        };
        let subject = who.map_or(field.to_owned(), |who| format!("{}'s {field}", setup.name(who)));
        match found {
            Some(found) if found.get() == expected => Ok(()),
            Some(found) => Err(format!("expected {subject} to be {expected}, but it is {found}")),
            None => Err(format!("expected {subject} to be {expected}, but it has none")),
        }
    }
}
