//! The commands that check the protocol.

pub mod check;
pub mod check_trace;
pub mod explore;
pub mod mutants;
pub mod replay;
