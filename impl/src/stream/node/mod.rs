//! One node of a stream. The `driver` owns `spec`'s node, and everything else feeds it inputs and performs its effects.

pub mod driver;
pub mod metrics;
mod recorder;
pub mod upkeep;
