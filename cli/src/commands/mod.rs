//! One module per command, under what it works on.

pub mod completions;
pub mod model;
pub mod room;
pub mod stream;
pub mod synapse;
