//! Owns one `spec` node: the only place that steps it, and that wakes whoever acts on the effects.

use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_spec::Name;
use plimsoll_spec::stream::{
    Announcement, Change, Effects, Incarnation, Input, Millis, Node, Position, Refusal, Roster, TraceEvent,
};
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::metrics;
use super::recorder::Recorder;
use crate::store::Store;
use crate::stream::bus::Bus;
use crate::{Error, Options, Plimsoll, Result};

pub(crate) struct Driver<S> {
    pub store: Arc<S>,
    pub stream: Name,
    pub options: Arc<Options>,
    pub bus: Arc<dyn Bus>,
    pub first_tick: Instant,
    /// Guards are dropped on any thread, and must still be able to start their clean-up.
    pub runtime: Handle,
    /// Persisted upto, or why this node cannot follow the store any longer.
    pub upto: watch::Sender<Result<Position, Halt>>,
    pub stepped: Notify,
    pub must_announce: Notify,
    pub must_reread: Notify,
    state: Mutex<State>,
}

/// An error that trying again will not cure.
#[derive(Clone, Debug)]
pub(crate) enum Halt {
    Refused(Refusal),
    NewerSchema {
        found: i64,
        known: i64,
    },
    Closed(&'static str),
    FileGone,
    /// The stream was dropped.
    Invalid(String),
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Refused(refusal) => Self::Refused(refusal),
            Halt::NewerSchema { found, known } => Self::NewerSchema { found, known },
            Halt::Closed(what) => Self::Closed(what),
            Halt::FileGone => Self::FileGone,
            Halt::Invalid(problem) => Self::Invalid(problem),
        }
    }
}

struct State {
    node: Node,
    recorder: Option<Recorder>,
}

impl<S: Store> Driver<S> {
    pub async fn new(db: &Plimsoll<S>, stream: Name, roster: Roster) -> Result<Self> {
        let Plimsoll { store, options, bus, first_tick } = db.clone();
        let node = Node::new(&roster);
        let recorder = match &options.trace {
            Some(folder) => Some(Recorder::create(folder.clone(), stream.clone(), roster).await?),
            None => None,
        };
        Ok(Self {
            store,
            stream,
            options,
            bus,
            first_tick,
            runtime: Handle::current(),
            upto: watch::Sender::new(Ok(node.upto())),
            stepped: Notify::new(),
            must_announce: Notify::new(),
            must_reread: Notify::new(),
            state: Mutex::new(State { node, recorder }),
        })
    }

    /// The caller performs the effects that concern its own write.
    pub fn step(&self, input: Input) -> Result<Effects, Refusal> {
        let mut state = self.state.lock();
        let effects = state.node.step(&input)?;
        let positions = state.node.positions();
        state.record(|| TraceEvent::Step { input, positions });
        // Under the lock, so that positions are published in the order they were reached.
        self.upto.send_if_modified(|shown| {
            shown.as_mut().is_ok_and(|shown| std::mem::replace(shown, positions.upto) != positions.upto)
        });
        drop(state);

        self.stepped.notify_waiters();
        if effects.announce {
            self.must_announce.notify_one();
        }
        if effects.reread_roster {
            self.must_reread.notify_one();
        }
        Ok(effects)
    }

    /// Takes in what the store said.
    pub fn step_by_store(&self, input: Input) -> Result<Effects> {
        self.step(input).map_err(Error::from).inspect_err(|error| self.halt_if_lasting(error))
    }

    /// Readers must not wait on in silence for a node that can no longer follow the store.
    fn halt_if_lasting(&self, error: &Error) {
        let halt = match *error {
            Error::Refused(ref refusal) => Halt::Refused(refusal.clone()),
            Error::NewerSchema { found, known } => Halt::NewerSchema { found, known },
            Error::Closed(what) => Halt::Closed(what),
            Error::FileGone => Halt::FileGone,
            Error::Invalid(ref problem) => Halt::Invalid(problem.clone()),
            _ => return,
        };
        _ = self.upto.send_replace(Err(halt));
        self.stepped.notify_waiters();
    }

    pub fn node<T>(&self, look: impl FnOnce(&Node) -> T) -> T {
        look(&self.state.lock().node)
    }

    pub fn record(&self, event: impl FnOnce() -> TraceEvent) {
        if self.options.trace.is_some() {
            self.state.lock().record(event);
        }
    }

    /// Waits until the trace's file has all that was recorded.
    pub async fn flush_trace(&self) {
        let flushed = self.state.lock().recorder.as_ref().map(Recorder::flush);
        if let Some(flushed) = flushed {
            flushed.await;
        }
    }

    pub fn announcement(&self) -> Option<Announcement> {
        let mut state = self.state.lock();
        let announcement = state.node.announcement()?;
        state.record(|| TraceEvent::Announced(announcement.clone()));
        Some(announcement)
    }

    pub fn upkeep(&self, roster: &Roster, now: Millis) -> Vec<Change> {
        let mut state = self.state.lock();
        let changes = state.node.upkeep(roster, now);
        changes.iter().for_each(|change| state.record(|| TraceEvent::Asked(change.clone())));
        changes
    }

    pub async fn read_roster(&self) -> Result<(Roster, Millis)> {
        let (roster, now) =
            self.store.roster(&self.stream).await.inspect_err(|error| self.halt_if_lasting(error))?;
        self.step_by_store(Input::Roster(roster.clone()))?;
        Ok((roster, now))
    }

    pub async fn change_roster(&self, change: Change) -> Result<Incarnation> {
        let joining = matches!(change, Change::Join { .. });
        let evicting = matches!(change, Change::Evict(_));
        let (incarnation, roster) = self.store.change_roster(&self.stream, change).await?;
        if evicting && !roster.members.contains_key(&incarnation) {
            tracing::info!(stream = %self.stream, %incarnation, "evicted a writer whose lease had run out");
            metrics::count_eviction(&self.stream, "lease");
        }
        self.step_by_store(if joining {
            Input::Joined { incarnation, roster }
        } else {
            Input::Roster(roster)
        })?;
        Ok(incarnation)
    }
}

impl State {
    fn record(&mut self, event: impl FnOnce() -> TraceEvent) {
        if self.recorder.as_mut().is_some_and(|recorder| !recorder.record(event())) {
            self.recorder = None;
        }
    }
}
