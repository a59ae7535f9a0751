//! Judges every state of a room's world.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use plimsoll_spec::room::Invariant;
use stateright::{Model, Property};

use super::{Run, State, World};
use crate::search::{Budget, instances, search};
use crate::{Limits, Progress};

/// What a check found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The size of the search.
    pub size: Progress,
    /// Every reachable state was judged. A violation or a limit ends the search before that.
    pub exhaustive: bool,
    /// A shortest run that breaks an invariant.
    pub counterexample: Option<Run>,
    /// The hard cases that this world should reach, and whether it did.
    pub witnesses: Vec<(&'static str, bool)>,
}

/// Judges every state of `world`, calling `progress` a few times a second.
///
/// With a mutant it looks for the invariant that the mutant should break.
pub fn check(world: &World, limits: &Limits, mut progress: impl FnMut(Progress)) -> Report {
    let (started, witnessed) = (Instant::now(), Arc::<[AtomicBool; 4]>::default());
    let mut look_for = |goal: Option<Invariant>| {
        let (budget, witnessed) = (Budget::new(limits, started), witnessed.clone());
        let mut found =
            search(Search { world: world.clone(), goal, budget, witnessed }, goal.is_some(), &mut progress);
        let failure =
            world.invariants().iter().find_map(|&broken| Some((broken, found.paths.remove(broken.name())?)));
        (found, failure)
    };
    let (found, mut failure) = look_for(world.mutant.map(|mutant| mutant.breaks()));
    if let (None, Some((broken, _))) = (world.mutant, &failure) {
        failure = look_for(Some(*broken)).1.or(failure);
    }
    let names = world.witnesses(&world.start()).into_iter().map(|(name, _)| name);
    Report {
        size: Progress { elapsed: started.elapsed(), ..found.size },
        exhaustive: failure.is_none() && !found.was_cut,
        counterexample: failure.map(|(_, states)| Run::through(world, &states)),
        witnesses: names.zip(witnessed.iter().map(|seen| seen.load(Relaxed))).collect(),
    }
}

struct Search {
    world: World,
    goal: Option<Invariant>,
    budget: Budget,
    witnessed: Arc<[AtomicBool; 4]>,
}

impl Model for Search {
    type State = State;
    /// The state that it leads to.
    type Action = State;

    fn init_states(&self) -> Vec<State> {
        vec![self.world.start()]
    }

    fn actions(&self, state: &State, actions: &mut Vec<State>) {
        for ((_, holds), seen) in self.world.witnesses(state).into_iter().zip(self.witnessed.iter()) {
            if holds && !seen.load(Relaxed) {
                seen.store(true, Relaxed);
            }
        }
        if self.budget.allows_a_state() {
            self.world.moves(state, |_, next| actions.push(next));
        }
    }

    fn next_state(&self, _: &State, next: State) -> Option<State> {
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let conditions = self.world.invariants().iter().zip(instances!(holds: 0 1 2 3 4));
        let sought = conditions.filter(|&(&invariant, _)| self.goal.is_none_or(|goal| goal == invariant));
        sought.map(|(invariant, holds)| Property::always(invariant.name(), holds)).collect()
    }
}

fn holds<const PLACE: usize>(Search { world, .. }: &Search, state: &State) -> bool {
    world.violation(state, world.invariants()[PLACE]).is_none()
}

impl AsRef<Budget> for Search {
    fn as_ref(&self) -> &Budget {
        &self.budget
    }
}
