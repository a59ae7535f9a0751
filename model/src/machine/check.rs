//! Judges every state of a machine's world.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use stateright::{Model, Property};

use super::{Family, Run, World};
use crate::search::{Budget, search};
use crate::{Limits, Progress};

/// What a check found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report<F: Family> {
    /// The size of the search.
    pub size: Progress,
    /// Every reachable state was judged. A violation or a limit ends the search before that.
    pub exhaustive: bool,
    /// A shortest run that breaks an invariant.
    pub counterexample: Option<Run<F>>,
    /// The hard cases that this world should reach, and whether it did.
    pub witnesses: Vec<(&'static str, bool)>,
}

/// Judges every state of `world`, calling `progress` a few times a second.
///
/// With a mutant it looks for the invariant that the mutant should break.
pub fn check<F: Family>(world: &World<F>, limits: &Limits, mut progress: impl FnMut(Progress)) -> Report<F> {
    let (started, cases) = (Instant::now(), world.bounds.witnesses(&world.bounds.start()));
    let witnessed: Arc<[AtomicBool]> = cases.iter().map(|_| AtomicBool::new(false)).collect();
    let mut look_for = |goal: Option<F::Invariant>| {
        let (budget, witnessed) = (Budget::new(limits, started), witnessed.clone());
        let mut found =
            search(Search { world: world.clone(), goal, budget, witnessed }, goal.is_some(), &mut progress);
        let path_to = |&broken| Some((broken, found.paths.remove(F::explain(broken).0)?));
        let failure = world.bounds.invariants().iter().find_map(path_to);
        (found, failure)
    };
    let (found, mut failure) = look_for(world.mutant.map(F::broken_by));
    if let (None, Some((broken, _))) = (world.mutant, &failure) {
        failure = look_for(Some(*broken)).1.or(failure);
    }
    let names = cases.into_iter().map(|(name, _)| name);
    Report {
        size: Progress { elapsed: started.elapsed(), ..found.size },
        exhaustive: failure.is_none() && !found.was_cut,
        counterexample: failure.map(|(_, states)| Run::through(world, &states)),
        witnesses: names.zip(witnessed.iter().map(|seen| seen.load(Relaxed))).collect(),
    }
}

struct Search<F: Family> {
    world: World<F>,
    goal: Option<F::Invariant>,
    budget: Budget,
    witnessed: Arc<[AtomicBool]>,
}

impl<F: Family> Model for Search<F> {
    type State = F::State;
    /// The state that it leads to.
    type Action = F::State;

    fn init_states(&self) -> Vec<F::State> {
        vec![self.world.bounds.start()]
    }

    fn actions(&self, state: &F::State, actions: &mut Vec<F::State>) {
        let World { bounds, mutant, .. } = &self.world;
        for ((_, holds), seen) in bounds.witnesses(state).into_iter().zip(self.witnessed.iter()) {
            if holds && !seen.load(Relaxed) {
                seen.store(true, Relaxed);
            }
        }
        if self.budget.allows_a_state() {
            bounds.moves(state, *mutant, |_, next| actions.push(next));
        }
    }

    fn next_state(&self, _: &F::State, next: F::State) -> Option<F::State> {
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        // stateright takes plain function pointers.
        let conditions: [fn(&Self, &F::State) -> bool; _] =
            [Self::holds::<0>, Self::holds::<1>, Self::holds::<2>, Self::holds::<3>, Self::holds::<4>];
        let all = self.world.bounds.invariants().iter().copied().enumerate();
        let sought = all.filter(|&(_, invariant)| self.goal.is_none_or(|goal| goal == invariant));
        sought
            .map(|(place, invariant)| Property::always(F::explain(invariant).0, conditions[place]))
            .collect()
    }
}

impl<F: Family> Search<F> {
    fn holds<const PLACE: usize>(&self, state: &F::State) -> bool {
        self.world.bounds.harm(state, self.world.bounds.invariants()[PLACE]).is_none()
    }
}

impl<F: Family> AsRef<Budget> for Search<F> {
    fn as_ref(&self) -> &Budget {
        &self.budget
    }
}
