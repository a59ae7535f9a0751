//! What one handle of a store knows of one stream's past and of its table's guard. `spec` judges both.

use parking_lot::Mutex;
use plimsoll_spec::stream::{GuardWatch, Look, Memory, Refusal, Token, Watermark};

use crate::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Knowledge(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    past: Option<Past>,
    /// It is for good: only a new handle has not seen what was lost.
    refusal: Option<Refusal>,
    guard: GuardWatch,
    fault: String,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Past {
    pub memory: Memory,
    /// Of the rosters that were read in that memory's berth.
    pub watermark: Option<Watermark>,
}

impl Knowledge {
    /// `None` until the store has first answered.
    pub fn past(&self) -> Result<Option<Past>> {
        self.update(|past| Ok(*past))
    }

    /// Keeps a refusal, and gives it to every later caller.
    pub fn update<T>(&self, change: impl FnOnce(&mut Option<Past>) -> Result<T, Refusal>) -> Result<T> {
        let mut state = self.0.lock();
        state.refusal.clone().map_or(Ok(()), Err)?;
        Ok(change(&mut state.past).inspect_err(|refusal| state.refusal = Some(refusal.clone()))?)
    }

    /// For the handle that has just begun a new history.
    pub fn forget(&self) {
        *self.0.lock() = State::default();
    }

    pub fn witness(&self, token: Token) -> Token {
        let witness = self.0.lock().past.map(|past| past.memory.witness(token.upto(), token.latest()));
        witness.into_iter().fold(token, Token::witnessed)
    }

    /// Call this before a request whose answer tells of IDs,
    pub fn look(&self) -> Look {
        self.0.lock().guard.look()
    }

    /// and this with what the answer says is wrong with the table. An empty text means that its guard is being changed.
    pub fn report(&self, look: Look, fault: Option<String>) {
        let mut state = self.0.lock();
        state.guard.report(look, fault.is_none());
        if let Some(fault) = fault {
            state.fault = fault;
        }
    }

    pub fn fault(&self) -> Option<Error> {
        let state = self.0.lock();
        let unguarded = || {
            state.guard.is_down().then(|| match state.fault.as_str() {
                "" => Error::Unavailable("a transaction is changing the guard of the stream's table".into()),
                fault => Error::Unsuitable(fault.to_owned()),
            })
        };
        state.refusal.clone().map(Error::from).or_else(unguarded)
    }
}
