//! What the tests and their worker processes share.

#[cfg(unix)]
pub mod chaos;
pub mod exported;
mod faulty_store;
#[cfg(unix)]
pub mod shell;
#[cfg(unix)]
pub mod shop;

pub use faulty_store::{FaultyStore, StoreFault};

/// The Rust examples in the docs run as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/rooms.md")]
struct Docs;
