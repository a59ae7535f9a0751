//! The models of a room: its sends, its state groups and its deletion.
//!
//! Each is a store and some processes that drive `plimsoll_spec::room`. A move is one transaction, or one step of a
//! process between two. A [`World`] picks a model and its bounds, and [`check`] tries the moves in every order.

mod deletion;
mod groups;
mod mutant;
mod sends;
mod table;
mod world;

pub use mutant::Mutant;
#[doc(hidden)]
pub use mutant::snapshot_survivors;
pub(crate) use world::State;

use crate::machine;
pub use crate::machine::check;

/// One of the room's models, with its bounds.
pub type World = machine::World<world::Bounds>;
/// Moves in a room's world.
pub type Run = machine::Run<world::Bounds>;
/// What a check found.
pub type Report = machine::Report<world::Bounds>;
/// An invariant of rooms that does not hold.
pub type Violation = machine::Violation<plimsoll_spec::room::Invariant>;
