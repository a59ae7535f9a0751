//! Writing: a `writer` has a `membership` of the roster, and each write is `pending` until the store says how it ended.

pub mod keys;
pub mod limits;
pub mod membership;
pub mod pending;
pub mod reservation;
pub mod writer;
