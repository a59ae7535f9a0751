//! How long an idempotency key is kept.

use super::{Id, Millis, Position};

/// An idempotency key, or a room's transaction, that a store keeps. While it does, a retry adds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeptKey {
    /// The last ID of the write that used it.
    pub last: Id,
    /// The end of its own lifetime.
    pub expires: Millis,
}

impl KeptKey {
    /// The key of a write that commits `now`.
    pub const fn new(last: Id, now: Millis, lifetime: Millis) -> Self {
        Self { last, expires: Millis::new(now.get().saturating_add(lifetime.get())) }
    }

    /// A key stays for its lifetime, and for as long as its entries.
    pub fn may_go(self, trimmed: Position, now: Millis) -> bool {
        self.last.position() <= trimmed && self.expires <= now
    }
}
