//! What the protocol guarantees, under the names that the checker, the errors and the docs share.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A guarantee of the protocol. The model judges each against its own ground truth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Invariant {
    /// No node's `upto` reaches an open ID or passes the sequence.
    PersistedUpto,
    /// No open or future ID of a writer is at or below its max token, as it or any other node sees it.
    MaxToken,
    /// A writer's min token is its highest committed ID at or below its max token.
    MinToken,
    /// No position ever falls.
    Monotone,
    /// Each acknowledged write returns a token that covers its own IDs, and a node that has reached the
    /// token sees that write.
    ReadAfterWrite,
    /// A reader that follows `upto` gets each committed ID once, in order.
    ExactlyOnce,
    /// For one ordering key, IDs follow commit order.
    KeyOrder,
    /// Once writes stop, every node reaches the last committed ID.
    Progress,
}

impl Invariant {
    /// Every invariant.
    pub const ALL: [Self; 8] = [
        Self::PersistedUpto,
        Self::MaxToken,
        Self::MinToken,
        Self::Monotone,
        Self::ReadAfterWrite,
        Self::ExactlyOnce,
        Self::KeyOrder,
        Self::Progress,
    ];

    /// Its name, such as `persisted-upto`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::PersistedUpto => "persisted-upto",
            Self::MaxToken => "max-token",
            Self::MinToken => "min-token",
            Self::Monotone => "monotone",
            Self::ReadAfterWrite => "read-after-write",
            Self::ExactlyOnce => "exactly-once",
            Self::KeyOrder => "key-order",
            Self::Progress => "progress",
        }
    }
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
