//! One module per command.

pub mod append;
pub mod check;
pub mod check_trace;
pub mod explore;
pub mod mutants;
pub mod replay;
pub mod status;
pub mod tail;
