//! The models of a room: its sends, its state groups and its deletion.
//!
//! Each is a store and some processes that drive `plimsoll_spec::room`. A move is one transaction, or one step of a
//! process between two. A [`World`] picks a model and its bounds, and [`check`] tries the moves in every order.

mod check;
mod deletion;
mod groups;
mod machine;
mod mutant;
mod run;
mod sends;
mod table;
mod world;

pub use check::{Report, check};
pub(crate) use machine::State;
pub use mutant::Mutant;
#[doc(hidden)]
pub use mutant::snapshot_survivors;
pub use run::{Run, Violation};
pub use world::World;
