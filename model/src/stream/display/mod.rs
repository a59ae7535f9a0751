//! How the explorer shows a stream.

pub mod pictures;
pub mod text;

use super::Action;
use super::scenario::Step;
use super::schedule::{Schedule, State};

/// The actions that change something, each with its words and the state after it.
pub fn moves(schedule: &Schedule, state: &State) -> Vec<(Action, String, State)> {
    let (mut actions, setup) = (Vec::new(), &schedule.setup);
    schedule.actions(state, &mut actions);
    let useful = |action| {
        let next = schedule.after(state, action).filter(|next| next != state)?;
        Some((action, Step::describing(action, &state.system, setup, true).text(setup), next))
    };
    actions.into_iter().filter_map(useful).collect()
}
