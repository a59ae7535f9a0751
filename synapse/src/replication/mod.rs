//! The Redis channel on which Synapse's processes announce their positions.
//!
//! A [`Subscription`] or a [`Capture`] gives [`Line`]s, and a [`Monitor`] makes [`Finding`]s of them.

mod capture;
mod monitor;
mod subscription;
mod tracker;

pub use capture::{Capture, Line};
pub use monitor::{Blocker, Evidence, Finding, Monitor, Retreat, Standing};
pub use subscription::Subscription;
