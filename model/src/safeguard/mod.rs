//! The models of what stands around a stream's protocol: forks of its history, tickets, pages, cursors with trims and
//! purges, idempotency keys, and the guard of an adopted table.
//!
//! Each is a store and some processes that drive `plimsoll_spec::stream`, beside a `Truth` in plain integers. A move is
//! one transaction, or one step of a process between two. A [`World`] picks a model and its bounds, and [`check`] tries
//! the moves in every order.

mod adoption;
mod consumers;
mod history;
mod ids;
mod keys;
mod members;
mod mutant;
mod pages;
mod tickets;
mod world;

pub use mutant::Mutant;
pub(crate) use world::State;

use crate::machine;
pub use crate::machine::check;

/// One of the safeguards' models, with its bounds.
pub type World = machine::World<world::Bounds>;
/// Moves in a safeguard's world.
pub type Run = machine::Run<world::Bounds>;
/// What a check found.
pub type Report = machine::Report<world::Bounds>;
/// A safeguard that does not hold.
pub type Violation = machine::Violation<plimsoll_spec::stream::Safeguard>;
