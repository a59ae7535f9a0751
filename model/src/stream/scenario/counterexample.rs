//! A run that breaks an invariant, written as a scenario.

use std::fmt;

use plimsoll_spec::stream::{Direction, Invariant};

use super::Step;
use crate::stream::{Action, Setup, System, Verb, Violation};

/// A run that breaks an invariant. It displays as a scenario that `plimsoll replay` accepts.
#[derive(Clone, Debug)]
pub struct Counterexample {
    setup: Setup,
    actions: Vec<Action>,
    violation: Violation,
}

impl Counterexample {
    /// `None` unless `actions` do end in a state that breaks `invariant`.
    pub(in crate::stream) fn new(setup: &Setup, actions: &[Action], invariant: Invariant) -> Option<Self> {
        let mut system = System::new(setup);
        actions.iter().for_each(|&action| system.apply(action, setup));
        let violation = system.violation(invariant, setup)?;
        Some(Self { setup: setup.clone(), actions: actions.to_vec(), violation })
    }

    /// What goes wrong at the end.
    pub fn violation(&self) -> &Violation {
        &self.violation
    }

    /// The atomic steps. The scenario joins some of them into one line.
    pub fn actions(&self) -> &[Action] {
        &self.actions
    }

    fn steps(&self) -> Vec<Step> {
        let (setup, mut system) = (&self.setup, System::new(&self.setup));
        let (mut rest, mut steps) = (&self.actions[..], Vec::new());
        while let Some(&action) = rest.first() {
            let plain = Step::describing(action, &system, setup, true);
            let longer = match plain {
                Step::Plain(Action::Request(who, shape)) => Step::Through(who, shape),
                Step::Write(who, Verb::Take, which) => Step::Write(who, Verb::Assign, which),
                Step::Write(who, Verb::Land, which) => Step::Commit(who, which),
                _ => plain,
            };
            // A longer step may stand for the next few actions if it leads to the same state.
            let mut goal = system.clone();
            let is_possible = longer.run(&mut goal, setup, &mut Vec::new()).is_ok();
            let mut trial = system.clone();
            let reaches_goal = |&action: &Action| {
                trial.apply(action, setup);
                trial == goal
            };
            let length = rest.iter().take(5).position(reaches_goal).filter(|&last| is_possible && last > 0);
            steps.push(if length.is_some() { longer } else { plain });
            let taken;
            (taken, rest) = rest.split_at(length.unwrap_or(0) + 1);
            taken.iter().for_each(|&action| system.apply(action, setup));
        }
        steps
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setup = &self.setup;
        if let Some(mutant) = setup.mutant {
            writeln!(f, "# Mutant {mutant}: {}", mutant.mistake())?;
        }
        let (writers, rest) = setup.names.split_at(setup.writers);
        for (header, names) in [("writers", writers), ("readers", &rest[..setup.readers])] {
            let names: Vec<_> = names.iter().map(|name| name.as_str()).collect();
            if !names.is_empty() {
                writeln!(f, "{header} {}", names.join(" "))?;
            }
        }
        let options = [
            (setup.direction == Direction::Down, "direction down".to_owned()),
            (setup.recording, "store recording".to_owned()),
            (setup.lean, "store lean".to_owned()),
            (!setup.bus, "bus down".to_owned()),
            (setup.page.is_some(), format!("pages {}", setup.page.unwrap_or_default())),
        ];
        options.iter().filter(|(on, _)| *on).try_for_each(|(_, header)| writeln!(f, "{header}"))?;
        self.steps().iter().try_for_each(|step| writeln!(f, "{}", step.text(setup)))?;
        writeln!(f, "# Breaks {}", self.violation)
    }
}
