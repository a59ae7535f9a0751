//! Checks the plimsoll protocol, in every interleaving of small worlds.
//!
//! The actors here decide nothing: they drive `plimsoll-spec`, as the library does. What they are judged
//! against is kept apart, in plain integers.
//!
//! ```
//! use plimsoll_model::Limits;
//! use plimsoll_model::stream::{World, check};
//!
//! let mut world = World::new("tiny");
//! world.ids = 2;
//! let report = check(&world, &Limits::default(), |_| {});
//! assert!(report.exhaustive && report.counterexample.is_none());
//! ```

mod explorer;
pub mod machine;
mod mutant;
pub mod room;
pub mod safeguard;
mod search;
mod shared;
pub mod stream;
mod text;

pub use explorer::{Explorer, ExplorerError};
pub use mutant::{Mutant, UnknownMutant};
pub use search::{Limits, Progress, Suite};
pub use text::{ScenarioError, read_scenario};
