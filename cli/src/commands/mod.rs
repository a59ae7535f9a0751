//! One module per command.

pub mod adopt;
pub mod append;
pub mod check;
pub mod check_trace;
pub mod cursor;
pub mod evict;
pub mod explore;
pub mod mutants;
pub mod new_history;
pub mod replay;
pub mod room;
pub mod schema;
pub mod status;
pub mod synapse;
pub mod tail;
pub mod trim;
