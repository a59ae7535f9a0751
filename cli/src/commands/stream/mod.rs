//! The commands that use and operate a store's streams.

pub mod adopt;
pub mod append;
pub mod cursor;
pub mod evict;
pub mod new_history;
mod place;
pub mod schema;
pub mod status;
pub mod tail;
pub mod trim;
