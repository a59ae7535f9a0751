//! What can go wrong. No error repeats a password or an access token.

use std::path::PathBuf;

use plimsoll::BoxError;

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Some text is no token.
    #[error("not a Synapse token: {0}")]
    Token(String),
    /// A file cannot be read.
    #[error("cannot read {0:?}")]
    File(PathBuf, #[source] std::io::Error),
    /// The configuration, a capture or the database is not fit for the call. The text says why.
    #[error("{0}")]
    Unsuitable(String),
    /// The database failed.
    #[error("the database failed")]
    Database(#[source] BoxError),
    /// Redis failed.
    #[error("cannot listen to Redis")]
    Redis(#[source] BoxError),
}

impl From<plimsoll::tokio_postgres::Error> for Error {
    fn from(error: plimsoll::tokio_postgres::Error) -> Self {
        Self::Database(error.into())
    }
}

impl From<plimsoll::rusqlite::Error> for Error {
    fn from(error: plimsoll::rusqlite::Error) -> Self {
        Self::Database(error.into())
    }
}
