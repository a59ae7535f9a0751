//! Runs stateright over any model, within limits.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use stateright::{Checker, HasDiscoveries, Model};

/// A list of worlds, of streams, of their safeguards and of rooms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Suite {
    /// Minutes. `cargo test` runs it.
    Quick,
    /// Wider bounds, within an hour.
    Deep,
}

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

/// What is left of the limits. A model asks it before it expands a state.
pub(crate) struct Budget {
    limits: Limits,
    started: Instant,
    states_left: Option<AtomicUsize>,
    must_stop: AtomicBool,
    was_cut: AtomicBool,
    /// Set once the search is over: stateright then replays paths, which no limit may cut.
    replaying: AtomicBool,
}

pub(crate) struct Searched<A> {
    pub size: Progress,
    pub was_cut: bool,
    /// For each property that has one, the path to its discovery.
    pub paths: HashMap<&'static str, Vec<A>>,
}

/// stateright takes plain function pointers, so each property is its own instance of a generic function.
macro_rules! instances {
    ($function:ident: $($place:literal)*) => {
        [$($function::<$place> as fn(&_, &_) -> bool),*]
    };
}
pub(crate) use instances;

impl Budget {
    pub fn new(limits: &Limits, started: Instant) -> Self {
        let (must_stop, was_cut, replaying) = Default::default();
        let states_left = limits.states.map(AtomicUsize::new);
        Self { limits: limits.clone(), started, states_left, must_stop, was_cut, replaying }
    }

    pub fn allows_a_state(&self) -> bool {
        let spend = |left: &AtomicUsize| left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        let at_limit =
            self.must_stop.load(Relaxed) || self.states_left.as_ref().is_some_and(|n| spend(n).is_err());
        let is_cut = at_limit && !self.replaying.load(Relaxed);
        if is_cut {
            self.was_cut.store(true, Relaxed);
        }
        !is_cut
    }
}

/// Searches until a property fails. For the `shortest` path it is breadth-first, which stateright is only on one thread.
pub(crate) fn search<M>(model: M, shortest: bool, progress: &mut impl FnMut(Progress)) -> Searched<M::Action>
where
    M: Model<State: Clone + Hash + PartialEq + Send + Sync, Action: Clone + PartialEq> + AsRef<Budget>,
    M: Send + Sync + 'static,
{
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let threads = model.as_ref().limits.threads.unwrap_or_else(cores).max(1);
    let checker = model.checker().finish_when(HasDiscoveries::AnyFailures);
    if shortest {
        watch(checker.spawn_bfs(), progress)
    } else {
        // Depth-first keeps only a few states in memory besides the fingerprints.
        watch(checker.threads(threads).spawn_dfs(), progress)
    }
}

/// Waits for `checker`. The time limit is kept here, because stateright's does not stop a lone thread.
fn watch<M: Model<State: Clone + PartialEq, Action: Clone + PartialEq> + AsRef<Budget>>(
    mut checker: impl Checker<M>,
    progress: &mut impl FnMut(Progress),
) -> Searched<M::Action> {
    let workers = checker.handles();
    let (running, ended) = mpsc::channel::<()>();
    let joiner = std::thread::spawn(move || {
        let _running = running;
        workers.into_iter().try_for_each(|worker| worker.join())
    });
    let budget = checker.model().as_ref();
    let size = || Progress {
        unique_states: checker.unique_state_count(),
        depth: checker.max_depth().saturating_sub(1),
        elapsed: budget.started.elapsed(),
    };
    while ended.recv_timeout(Duration::from_millis(100)) == Err(mpsc::RecvTimeoutError::Timeout) {
        budget
            .must_stop
            .store(budget.limits.time.is_some_and(|limit| budget.started.elapsed() >= limit), Relaxed);
        progress(size());
    }
    // A search whose thread died has proved nothing.
    if let Err(panic) = joiner.join().flatten() {
        std::panic::resume_unwind(panic);
    }

    budget.replaying.store(true, Relaxed);
    let paths = checker.discoveries().into_iter().map(|(name, path)| (name, path.into_actions())).collect();
    Searched { size: size(), was_cut: budget.was_cut.load(Relaxed), paths }
}
