//! Noticing that a database server has lost part of its write-ahead log, as in a failover to a standby that
//! was behind. Unlike a [`Watermark`](super::Watermark), this shows even after new writes have covered the loss.

use super::Refusal;

/// What a server says of itself and of its write-ahead log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerState {
    /// Changes when the tables are created anew, as from a dump.
    pub tables: u64,
    /// Changes when the server starts, or another takes its place.
    pub run: u64,
    /// Rises when the log forks, as when a standby is promoted.
    pub timeline: u64,
    /// How far the log is on disk.
    pub end: u64,
    /// Where the log ended when this run recovered it. A run that follows a clean stop recovers nothing.
    pub recovered_to: Option<u64>,
}

impl ServerState {
    /// Whether the server may have crashed, or been replaced, between this state and a `later` one.
    pub fn may_have_crashed_before(self, later: Self) -> bool {
        (self.run, self.recovered_to) != (later.run, later.recovered_to)
    }
}

/// How much of a server's log a process may have acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Witness {
    last: ServerState,
    relied_on: u64,
}

impl Witness {
    /// A witness that has seen `state`, and relies on nothing yet.
    pub const fn new(state: ServerState) -> Self {
        Self { last: state, relied_on: 0 }
    }

    /// The latest state that it has followed.
    pub const fn last_state(self) -> ServerState {
        self.last
    }

    /// Refuses a `state` that was read after this witness was copied, and lacks what it relies on.
    pub fn check(self, state: ServerState) -> Result<(), Refusal> {
        let reaches = |end| end >= self.relied_on;
        let cause = match state.recovered_to.filter(|_| state.run != self.last.run) {
            _ if state.tables != self.last.tables => "its tables were created anew, as by a restore",
            _ if state.timeline < self.last.timeline => "it is a server that another has since replaced",
            Some(end) if !reaches(end) => "it has recovered less than this process had seen",
            None if state.timeline != self.last.timeline => {
                "it was promoted and has restarted since, so what it kept cannot be told"
            }
            _ if !reaches(state.end) => "its log is shorter than this process had seen",
            _ => return Ok(()),
        };
        Err(Refusal::HistoryChanged(cause))
    }

    /// Takes in a `state` that passed the check of `copy`. A late answer of an earlier run changes nothing.
    pub fn follow(&mut self, copy: Self, state: ServerState) {
        if self.last.run == copy.last.run {
            self.last = state;
        }
    }

    /// Notes that the process may act on what the log has as far as `place`, according to an answer with `state`.
    pub fn rely_on(&mut self, state: ServerState, place: u64) {
        if self.last.run == state.run {
            self.relied_on = self.relied_on.max(place);
        }
    }
}
