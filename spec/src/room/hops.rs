//! Keeping chains short without copying the whole state.
//!
//! A snapshot after every hundred deltas costs rows with the square of a room's size. Here a group that would pass
//! the limit takes the place of one link of its chain, and repeats the rows from there on. Each link is *due* at the
//! clock of its making plus its rows; the first that is due gives way, and the clock moves on to then. So small
//! links merge often and large ones seldom, and with 100 hops a row is stored at most three times in the first
//! 170,000 groups. It is the problem of merging an LSM tree with a bound on its components: see Mathieu, Rajaraman,
//! Young and Yousefi, *Competitive Data-Structure Dynamization*.

/// The most hops from a group to its snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HopLimit(usize);

/// One link of a chain, as far as this rule cares.
pub(super) struct Weight {
    pub clock: u64,
    pub rows: usize,
}

impl HopLimit {
    /// The highest limit.
    pub const MAX: usize = 1000;

    /// `None` unless `hops` is from 1 to [`MAX`](Self::MAX).
    pub fn new(hops: usize) -> Option<Self> {
        (1..=Self::MAX).contains(&hops).then_some(Self(hops))
    }

    /// The number of hops.
    pub const fn get(self) -> usize {
        self.0
    }

    /// Of a `chain` that starts at its snapshot, the place of the link that gives way, and the clock after that.
    /// The place leaves `spare` hops below it.
    pub(super) fn cut(self, chain: impl Iterator<Item = Weight>, spare: usize) -> (usize, u64) {
        let due = |link: Weight| link.clock.saturating_add(link.rows.max(1) as u64);
        let first = chain.take(self.0.saturating_sub(spare) + 1).map(due).zip(0..).min();
        first.map_or((0, 0), |(clock, place)| (place, clock))
    }
}

impl Default for HopLimit {
    fn default() -> Self {
        Self(100)
    }
}
