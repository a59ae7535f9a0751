//! A state in memory, with the chain of groups that stores it.

use std::sync::Arc;

use super::hops::Weight;
use super::{Delta, Group, HopLimit, Rows};

/// A room's state. Clones share their structure, so a send costs the same in a room of any size.
pub type State<K, V> = im::OrdMap<K, V>;

/// A group as it was read from the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stored<K, V> {
    /// Its number.
    pub group: Group,
    /// Its parent and rows.
    pub delta: Delta<K, V>,
    /// Rises whenever it is retired or stored anew.
    pub version: u64,
    /// No event uses it, and none ever will. A purge may take rows from it.
    pub is_retired: bool,
}

/// One state, ready to build on. Cloning it is cheap.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rolling<K: Ord, V>(Option<Arc<Link<K, V>>>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Link<K: Ord, V> {
    stored: Stored<K, V>,
    state: State<K, V>,
    /// The links of its chain, itself included.
    length: usize,
    above: Rolling<K, V>,
}

impl<K: Ord + Clone, V: Clone> Rolling<K, V> {
    /// The group that stores it.
    pub fn group(&self) -> Group {
        self.stored().map_or(Group::EMPTY, |stored| stored.group)
    }

    /// That group as it was read, unless this is the empty state.
    pub fn stored(&self) -> Option<&Stored<K, V>> {
        self.0.as_ref().map(|link| &link.stored)
    }

    /// The state.
    pub fn state(&self) -> State<K, V> {
        self.0.as_ref().map(|link| link.state.clone()).unwrap_or_default()
    }

    /// The state of `child`, a group whose parent is this one.
    #[must_use]
    pub fn with(&self, child: Stored<K, V>) -> Self {
        let mut state = self.state();
        state.extend(child.delta.rows.iter().cloned());
        self.link(child, state)
    }

    /// As much of this chain as the store still has, given the groups and versions of a `chain` there that starts
    /// at its snapshot. The rest of that chain is what must be read.
    pub fn shared_with<'a>(&self, chain: &'a [(Group, u64)]) -> (Self, &'a [(Group, u64)]) {
        let links = self.links_from_snapshot();
        let is_same = |(link, found): &(&Self, &(Group, u64))| {
            link.stored().is_some_and(|stored| (stored.group, stored.version) == **found)
        };
        let shared = links.into_iter().zip(chain).take_while(is_same).last();
        let shared = shared.map(|(link, _)| link.clone()).unwrap_or_default();
        let rest = &chain[shared.length()..];
        (shared, rest)
    }

    /// This state with `rows` laid over it, stored as the new `group`.
    pub(super) fn extend(&self, group: Group, rows: Rows<K, V>, limit: HopLimit) -> Self {
        let mut state = self.state();
        state.extend(rows.iter().cloned());
        let (mut above, mut rows, mut clock) =
            (self, rows, self.stored().map_or(0, |stored| stored.delta.clock));
        let nothing = Self::default();
        if self.length() > limit.get() {
            let links = self.links_from_snapshot();
            let deltas: Vec<_> = links.iter().filter_map(|link| Some(&link.stored()?.delta)).collect();
            let weights = deltas.iter().map(|delta| Weight { clock: delta.clock, rows: delta.rows.len() });
            let (place, due) = limit.cut(weights, 0);
            let may_have_children = |link: &&Self| link.stored().is_some_and(|stored| !stored.is_retired);
            above = links[..place].iter().copied().rfind(may_have_children).unwrap_or(&nothing);
            rows = Rows::overlay(deltas[above.length()..].iter().map(|delta| &delta.rows).chain([&rows]));
            clock = clock.max(due);
        }
        let delta = Delta { parent: above.stored().map(|stored| stored.group), rows, clock };
        above.link(Stored { group, delta, version: 0, is_retired: false }, state)
    }

    /// From this group up to its snapshot.
    pub(super) fn links(&self) -> impl Iterator<Item = &Self> {
        let all = std::iter::successors(Some(self), |link| Some(&link.0.as_ref()?.above));
        all.take(self.length())
    }

    fn links_from_snapshot(&self) -> Vec<&Self> {
        let mut links: Vec<_> = self.links().collect();
        links.reverse();
        links
    }

    fn length(&self) -> usize {
        self.0.as_ref().map_or(0, |link| link.length)
    }

    fn link(&self, stored: Stored<K, V>, state: State<K, V>) -> Self {
        Self(Some(Arc::new(Link { stored, state, length: self.length() + 1, above: self.clone() })))
    }
}

/// The empty state.
impl<K: Ord, V> Default for Rolling<K, V> {
    fn default() -> Self {
        Self(None)
    }
}
