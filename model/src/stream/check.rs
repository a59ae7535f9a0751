//! Runs stateright over a world and reports what it found.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use plimsoll_spec::stream::Invariant;
use stateright::{Model, Property};

use super::schedule::{Schedule, State};
use super::{Action, Counterexample, Witness, World};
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
    pub counterexample: Option<Counterexample>,
    /// The hard cases that this world should reach, and whether it did.
    pub witnesses: Vec<(Witness, bool)>,
}

/// Judges every state of `world`, calling `progress` a few times a second.
///
/// With a mutant it looks for the invariant that the mutant should break.
pub fn check(world: &World, limits: &Limits, mut progress: impl FnMut(Progress)) -> Report {
    let started = Instant::now();
    let mut search = |goal| Search::new(world, goal, Budget::new(limits, started)).run(&mut progress);
    let mut found = search(world.mutant.map(|mutant| mutant.breaks()));
    if let (None, Some((invariant, _))) = (world.mutant, &found.failure) {
        found.failure = search(Some(*invariant)).failure.or(found.failure);
    }
    let setup = world.setup();
    Report {
        size: Progress { elapsed: started.elapsed(), ..found.size },
        exhaustive: found.failure.is_none() && !found.was_cut,
        counterexample: found.failure.and_then(|(broken, path)| Counterexample::new(&setup, &path, broken)),
        witnesses: found.witnesses,
    }
}

struct Search {
    schedule: Schedule,
    /// The one invariant to find a shortest violation of. stateright stops at once only when it has nothing
    /// else to look for, and is breadth-first only on one thread.
    goal: Option<Invariant>,
    budget: Budget,
    witnessed: Arc<[AtomicBool; Witness::ALL.len()]>,
}

struct Found {
    size: Progress,
    was_cut: bool,
    failure: Option<(Invariant, Vec<Action>)>,
    witnesses: Vec<(Witness, bool)>,
}

impl Model for Search {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![self.schedule.start()]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if self.budget.allows_a_state() {
            self.schedule.actions(state, actions);
        }
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        self.schedule.after(state, action)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let invariants: [_; Invariant::ALL.len()] = instances!(holds: 0 1 2 3 4 5 6 7);
        let witnesses: [_; Witness::ALL.len()] = instances!(is_first_witness: 0 1 2 3 4 5 6 7 8 9);
        let always = (Invariant::ALL.iter().copied().zip(invariants))
            .filter(|&(invariant, _)| self.goal.is_none_or(|goal| goal == invariant))
            .map(|(invariant, holds)| Property::always(invariant.name(), holds));
        let sometimes = (Witness::ALL.into_iter().zip(witnesses))
            .filter(|&(witness, _)| self.expects(witness) && !self.witnessed[witness as usize].load(Relaxed))
            .map(|(witness, holds)| Property::sometimes(witness.name(), holds));
        always.chain(sometimes).collect()
    }
}

fn holds<const PLACE: usize>(search: &Search, State { system, .. }: &State) -> bool {
    let invariant = Invariant::ALL[PLACE];
    // The fair run ignores old announcements, and the same state without them is reachable too.
    (invariant == Invariant::Progress && !system.network.delayed.is_empty())
        || system.violation(invariant, &search.schedule.setup).is_none()
}

/// True only once: stateright copies the whole path each time that a `sometimes` holds.
fn is_first_witness<const PLACE: usize>(search: &Search, state: &State) -> bool {
    let Schedule { world, setup, .. } = &search.schedule;
    Witness::ALL[PLACE].holds(state, world, setup) && !search.witnessed[PLACE].swap(true, Relaxed)
}

impl Search {
    fn new(world: &World, goal: Option<Invariant>, budget: Budget) -> Self {
        Self { schedule: Schedule::new(world), goal, budget, witnessed: Arc::default() }
    }

    fn expects(&self, witness: Witness) -> bool {
        self.goal.is_none() && witness.is_expected_in(&self.schedule.world)
    }

    fn run(self, progress: &mut impl FnMut(Progress)) -> Found {
        let expected: Vec<_> = Witness::ALL.into_iter().filter(|&witness| self.expects(witness)).collect();
        let (witnessed, shortest) = (self.witnessed.clone(), self.goal.is_some());
        let mut found = search(self, shortest, progress);
        let failure = |invariant: Invariant| Some((invariant, found.paths.remove(invariant.name())?));
        Found {
            failure: Invariant::ALL.iter().copied().find_map(failure),
            size: found.size,
            was_cut: found.was_cut,
            witnesses: expected
                .into_iter()
                .map(|witness| (witness, witnessed[witness as usize].load(Relaxed)))
                .collect(),
        }
    }
}

impl AsRef<Budget> for Search {
    fn as_ref(&self) -> &Budget {
        &self.budget
    }
}
