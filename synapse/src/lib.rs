//! The tokens, replication channel and database of a Synapse homeserver, as `plimsoll synapse` reads them.
//!
//! ```
//! use plimsoll_synapse::token::RoomToken;
//!
//! let token: RoomToken = "m56~2.58~3.59".parse()?;
//! assert_eq!((token.position.stream, &token.position.writers[..]), (56, &[(2, 58), (3, 59)][..]));
//! # Ok::<(), plimsoll_synapse::Error>(())
//! ```
//!
//! Calls on a SQLite database block their thread.

mod config;
pub mod database;
pub mod deletion;
mod error;
pub mod replication;
pub mod state;
mod streams;
mod tls;
pub mod token;

pub use config::Config;
pub use error::{Error, Result};
