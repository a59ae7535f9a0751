//! Runs stateright over a world and reports what it found.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use plimsoll_spec::stream::Invariant;
use stateright::{Checker, HasDiscoveries, Model, Property};

use super::schedule::{Schedule, State};
use super::{Action, Counterexample, Witness, World};

/// When to give up on a world. A run that a limit ended is never called exhaustive.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Limits {
    /// Expand at most this many states.
    pub states: Option<usize>,
    /// Search for at most this long.
    pub time: Option<Duration>,
    /// Use this many threads, rather than one per core.
    pub threads: Option<usize>,
}

/// How far a running check has come.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// Distinct states so far.
    pub unique_states: usize,
    /// The most steps in a path that the search has followed.
    pub depth: usize,
    /// Time so far.
    pub elapsed: Duration,
}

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
    let mut search = |goal| Search::new(world, goal, limits).run(started, limits, &mut progress);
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
    states_left: Option<AtomicUsize>,
    must_stop: AtomicBool,
    was_cut: AtomicBool,
    /// Set once the search is over: stateright then replays paths, which no limit may cut.
    replaying: AtomicBool,
    witnessed: [AtomicBool; Witness::ALL.len()],
}

struct Found {
    size: Progress,
    was_cut: bool,
    failure: Option<(Invariant, Vec<Action>)>,
    witnesses: Vec<(Witness, bool)>,
}

/// stateright takes plain function pointers, so each property is its own instance of a generic function.
macro_rules! instances {
    ($function:ident: $($place:literal)*) => {
        [$($function::<$place> as fn(&_, &_) -> bool),*]
    };
}
pub(super) use instances;

impl Model for Search {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![self.schedule.start()]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        let spend = |left: &AtomicUsize| left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        let at_limit =
            self.must_stop.load(Relaxed) || self.states_left.as_ref().is_some_and(|n| spend(n).is_err());
        if at_limit && !self.replaying.load(Relaxed) {
            self.was_cut.store(true, Relaxed);
        } else {
            self.schedule.actions(state, actions);
        }
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        self.schedule.after(state, action)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let invariants: [_; Invariant::ALL.len()] = instances!(holds: 0 1 2 3 4 5 6 7);
        let witnesses: [_; Witness::ALL.len()] = instances!(is_first_witness: 0 1 2 3 4 5 6 7 8 9);
        let always = (Invariant::ALL.into_iter().zip(invariants))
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
    fn new(world: &World, goal: Option<Invariant>, limits: &Limits) -> Self {
        Self {
            schedule: Schedule::new(world),
            goal,
            states_left: limits.states.map(AtomicUsize::new),
            must_stop: AtomicBool::new(false),
            was_cut: AtomicBool::new(false),
            replaying: AtomicBool::new(false),
            witnessed: Default::default(),
        }
    }

    fn expects(&self, witness: Witness) -> bool {
        self.goal.is_none() && witness.is_expected_in(&self.schedule.world)
    }

    fn run(self, started: Instant, limits: &Limits, progress: &mut impl FnMut(Progress)) -> Found {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let shortest = self.goal.is_some();
        let checker = self.checker().finish_when(HasDiscoveries::AnyFailures);
        if shortest {
            watch(checker.spawn_bfs(), started, limits, progress)
        } else {
            // Depth-first keeps only a few states in memory besides the fingerprints.
            let threads = limits.threads.unwrap_or_else(cores).max(1);
            watch(checker.threads(threads).spawn_dfs(), started, limits, progress)
        }
    }
}

/// Waits for `checker`. The time limit is kept here, because stateright's does not stop a lone thread.
fn watch(
    mut checker: impl Checker<Search>,
    started: Instant,
    limits: &Limits,
    progress: &mut impl FnMut(Progress),
) -> Found {
    let workers = checker.handles();
    let (running, ended) = mpsc::channel::<()>();
    let joiner = std::thread::spawn(move || {
        let _running = running;
        workers.into_iter().try_for_each(|worker| worker.join())
    });
    let search = checker.model();
    let size = || Progress {
        unique_states: checker.unique_state_count(),
        depth: checker.max_depth().saturating_sub(1),
        elapsed: started.elapsed(),
    };
    while ended.recv_timeout(Duration::from_millis(100)) == Err(mpsc::RecvTimeoutError::Timeout) {
        search.must_stop.store(limits.time.is_some_and(|limit| started.elapsed() >= limit), Relaxed);
        progress(size());
    }
    // A search whose thread died has proved nothing.
    if let Err(panic) = joiner.join().flatten() {
        std::panic::resume_unwind(panic);
    }

    search.replaying.store(true, Relaxed);
    let mut paths = checker.discoveries();
    let failure = |invariant: Invariant| Some((invariant, paths.remove(invariant.name())?.into_actions()));
    let expected = Witness::ALL.into_iter().filter(|&witness| search.expects(witness));
    Found {
        size: size(),
        was_cut: search.was_cut.load(Relaxed),
        failure: Invariant::ALL.into_iter().find_map(failure),
        witnesses: expected
            .map(|witness| (witness, search.witnessed[witness as usize].load(Relaxed)))
            .collect(),
    }
}
