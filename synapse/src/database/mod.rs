//! Synapse's own database, PostgreSQL or SQLite.

mod connection;
pub mod status;

pub use connection::{Database, Location};
