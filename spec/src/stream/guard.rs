//! Whether the guard of an adopted table stands.
//!
//! While it is down, a plain INSERT may hold an ID that no member of the roster answers for. It goes up again only once
//! such inserts have ended. So news of an ID is safe if the guard was seen standing *after* that ID was taken. Every
//! answer of the store comes with such a look, and after a bad one a node shows and announces nothing new until a later
//! look is good.

/// What one process has seen of one table's guard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct GuardWatch {
    bad_looks: u64,
    is_down: bool,
}

/// A look at the guard that has been asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Look(u64);

impl GuardWatch {
    /// Call this before the request is sent.
    pub const fn look(self) -> Look {
        Look(self.bad_looks)
    }

    /// Call this before a node hears what came with the answer. A good look that began before the latest bad one had
    /// been reported may be the older of the two, and so lifts nothing.
    pub const fn report(&mut self, look: Look, stands: bool) {
        if !stands {
            (self.bad_looks, self.is_down) = (self.bad_looks + 1, true);
        } else if look.0 == self.bad_looks {
            self.is_down = false;
        }
    }

    /// Whether the process's nodes must keep what they know to themselves.
    pub const fn is_down(self) -> bool {
        self.is_down
    }
}
