//! The model of one stream.
//!
//! A [`System`] is a database, a network and some processes. An [`Action`] is one atomic step of one of
//! them. A [`World`] bounds which actions may happen, [`check`] tries them in every order, and a
//! [`Scenario`] is one order written as text. A [`Mutant`] breaks one rule, to show that the check can fail.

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
pub use actors::{Address, Message};
pub use check::{Report, check};
pub use engine::Engine;
pub use judge::{Violation, Witness};
pub use mutant::{Mutant, UnknownMutant};
pub use random::{Walk, random_walk};
pub use scenario::{Counterexample, Frame, Replay, Scenario, ScenarioError};
pub use setup::Setup;
pub use suite::Suite;
pub use system::System;
pub use trace::{Rows, TraceChecker};
pub use world::{Fault, InvalidWorld, World};

pub use crate::{Limits, Progress};
