//! Adding events to a room.
//!
//! A process builds a [`Commit`] on the head that it last saw, and the store takes it only if that is still the
//! head. So no lock is held while events are built, and no process can fork the room by being slow.

use std::collections::{BTreeMap, BTreeSet};

use im::ordmap::DiffItem;
use serde::{Deserialize, Serialize};

use super::{Delta, Group, HopLimit, Rolling, Rows, State};

/// An event's place in its room, from 1 and without gaps. An event comes after all that it cites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Number(pub u64);

/// Where a room's history ends.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Head<V> {
    /// The last event.
    pub last: Number,
    /// The last group.
    pub last_group: Group,
    /// The current state: that of the tips, resolved if they differ.
    pub state: Group,
    /// The events that none follows. A local send follows them all.
    pub tips: Vec<Tip<V>>,
}

/// An event that none follows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tip<V> {
    /// Its place.
    pub number: Number,
    /// The state after it.
    pub state: Group,
    /// The event.
    pub event: V,
}

/// The state that follows from some others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Basis {
    /// They are all this one.
    Agreed(Group),
    /// These must be resolved. The same set always gives the same state, so the answer can be kept.
    Forked(BTreeSet<Group>),
}

/// Events for one transaction, and what that must check and store.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Commit<K, V> {
    base: Head<V>,
    limit: HopLimit,
    /// The head after it.
    pub head: Head<V>,
    /// The new groups.
    pub groups: BTreeMap<Group, Delta<K, V>>,
    /// For each group that it uses, the last event that does.
    pub uses: BTreeMap<Group, Number>,
    /// The stored groups that it relies on, and their versions.
    pub footing: BTreeMap<Group, u64>,
}

impl<V> Head<V> {
    /// What the current state must be.
    pub fn basis(&self) -> Basis {
        self.tips.iter().map(|tip| tip.state).collect()
    }

    /// The tips' places.
    pub fn numbers(&self) -> Vec<Number> {
        self.tips.iter().map(|tip| tip.number).collect()
    }
}

impl<V> Default for Head<V> {
    fn default() -> Self {
        Self { last: Number(0), last_group: Group::EMPTY, state: Group::EMPTY, tips: Vec::new() }
    }
}

impl FromIterator<Group> for Basis {
    fn from_iter<I: IntoIterator<Item = Group>>(groups: I) -> Self {
        let groups = BTreeSet::from_iter(groups);
        match groups.len() {
            0 | 1 => Self::Agreed(groups.first().copied().unwrap_or(Group::EMPTY)),
            _ => Self::Forked(groups),
        }
    }
}

impl<K: Ord + Clone, V: Clone + PartialEq> Commit<K, V> {
    /// Nothing yet, on top of `head`.
    pub fn on(head: Head<V>, limit: HopLimit) -> Self {
        let (groups, uses, footing) = Default::default();
        Self { base: head.clone(), limit, head, groups, uses, footing }
    }

    /// The head that it builds on.
    pub fn base(&self) -> &Head<V> {
        &self.base
    }

    /// The room's last event, as it must still be.
    pub fn expects(&self) -> Number {
        self.base.last
    }

    /// Whether a store may take it, given the room's `last` event and the version of each group that exists.
    pub fn fits(&self, last: Number, version_of: impl Fn(Group) -> Option<u64>) -> bool {
        last == self.expects()
            && self.footing.iter().all(|(&group, &version)| version_of(group) == Some(version))
    }

    /// The place that the next event gets.
    pub fn next_number(&self) -> Number {
        Number(self.head.last.0 + 1)
    }

    /// Adds an `event` that follows `parents`, whose state is `before`. With a `key` it is a state event. Returns the
    /// state after it.
    pub fn add(
        &mut self,
        event: V,
        key: Option<K>,
        parents: &[Number],
        before: &Rolling<K, V>,
    ) -> Rolling<K, V> {
        let after = match key {
            Some(key) => self.store(before, Rows::from_iter([(key, event.clone())])),
            None => before.clone(),
        };
        self.head.last = self.next_number();
        self.head.tips.retain(|tip| !parents.contains(&tip.number));
        self.head.tips.push(Tip { number: self.head.last, state: after.group(), event });
        self.keep(&after);
        after
    }

    /// Stores the state that `sides` were `resolved` to, as a delta of the nearest side.
    pub fn join(&mut self, sides: &[Rolling<K, V>], resolved: &State<K, V>) -> Rolling<K, V> {
        let delta_of = |side: &Rolling<K, V>| -> Option<Rows<K, V>> {
            let row = |change| match change {
                DiffItem::Add(key, value) | DiffItem::Update { new: (key, value), .. } => {
                    Some((K::clone(key), V::clone(value)))
                }
                DiffItem::Remove(..) => None,
            };
            let state = side.state();
            state.diff(resolved).map(row).collect()
        };
        let nearest =
            sides.iter().filter_map(|side| Some((side, delta_of(side)?))).min_by_key(|(_, rows)| rows.len());
        match nearest {
            Some((side, rows)) if rows.is_empty() => side.clone(),
            Some((side, rows)) => self.store(side, rows),
            None => self.store(&Rolling::default(), resolved.clone().into_iter().collect()),
        }
    }

    /// Makes `current`, the state of the head's [basis](Head::basis), the room's state.
    pub fn rest_on(&mut self, current: &Rolling<K, V>) {
        self.head.state = current.group();
        self.keep(current);
    }

    fn store(&mut self, base: &Rolling<K, V>, rows: Rows<K, V>) -> Rolling<K, V> {
        // The new group's hops were counted on this chain. That of a new base has been noted before.
        if base.group() <= self.base.last_group {
            let chain = base.links().filter_map(Rolling::stored);
            self.footing.extend(chain.map(|stored| (stored.group, stored.version)));
        }
        self.head.last_group = Group(self.head.last_group.0 + 1);
        let new = base.extend(self.head.last_group, rows, self.limit);
        self.groups.extend(new.stored().map(|stored| (stored.group, stored.delta.clone())));
        self.uses.insert(new.group(), self.next_number());
        new
    }

    fn keep(&mut self, state: &Rolling<K, V>) {
        let Some(stored) = state.stored() else { return };
        self.uses.insert(stored.group, self.head.last);
        // No purge takes the current state.
        if stored.group <= self.base.last_group && stored.group != self.base.state {
            self.footing.insert(stored.group, stored.version);
        }
    }
}
