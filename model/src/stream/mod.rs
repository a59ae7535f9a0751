//! The model of one stream.
//!
//! A system is a database, a network and some processes. An [`Action`] is one atomic step of one of
//! them. A [`World`] bounds which actions may happen, [`check`] tries them in every order, and a
//! [`Scenario`] is one order written as text. A [`Mutant`] breaks one rule, to show that the check can fail.
//! A [`Trace`] is what a real node did.

mod action;
mod actors;
mod check;
pub(crate) mod display;
mod engine;
mod judge;
mod mutant;
mod random;
mod scenario;
pub(crate) mod schedule;
mod setup;
mod suite;
mod system;
mod trace;
mod world;

pub use action::{Action, Shape, Verb, Who};
pub use check::{Report, check};
pub use judge::{Violation, Witness};
pub use mutant::Mutant;
pub use random::{Walk, random_walk};
pub use scenario::{Counterexample, Frame, Replay, Scenario};
pub use trace::{Rows, Trace, TraceError};
pub use world::{Fault, InvalidWorld, World};

// The model's insides, for the tests that step it beside the library. They may change in any release.
#[doc(hidden)]
pub use self::{
    actors::{Address, Message},
    engine::Engine,
    setup::Setup,
    system::System,
};
