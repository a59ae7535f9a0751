//! Reading as far as persisted upto, and deleting what has been read.

pub mod entry;
mod read_ahead;
pub mod reader;
pub mod tellings;
pub mod trim;
