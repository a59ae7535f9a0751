//! The cheapest parent for each group, whatever the hop limit.
//!
//! No state is built but those before snapshots. Each edge keeps the values that it replaces, so a difference between
//! two groups can be carried along the path between them.

use std::collections::BTreeMap;

use super::shape::Shape;
use crate::room::{Forest, Rows};

/// So many groups before each are tried as its parent. Near parents also keep few edges across any one point in
/// time, and Synapse's own purge turns each edge across its cut into a snapshot.
const WINDOW: usize = 24;

/// Each key that differs from the parent, with its value there and its value here.
pub type Changes<K, V> = Vec<(K, Option<V>, V)>;

pub struct Edge<K, V> {
    pub parent: Option<usize>,
    pub changes: Changes<K, V>,
}

pub fn of<K: Ord + Clone, V: Clone + PartialEq>(
    forest: &Forest<K, V>,
    shape: &Shape<K, V>,
) -> Vec<Edge<K, V>> {
    let mut edges = Vec::with_capacity(shape.groups.len());
    for (place, changes) in stored_changes(shape).into_iter().enumerate() {
        let (parent, rows) = (shape.parents[place], &shape.deltas[place].rows);
        let size = if parent.is_some() { changes.len() } else { rows.len() };
        let nearer = (size > 1 || parent.is_none()).then(|| match parent {
            Some(_) => Probe::along(parent, &changes),
            None => {
                let before = place.checked_sub(1);
                Probe::between(
                    before,
                    &shape.group_at(before).map(|group| forest.state(group)).unwrap_or_default(),
                    rows,
                )
            }
        });
        edges.push(nearer.and_then(|probe| probe.search(&edges, size)).unwrap_or_else(|| match parent {
            Some(_) => Edge { parent, changes },
            None => Edge {
                parent,
                changes: rows.iter().map(|(key, value)| (key.clone(), None, value.clone())).collect(),
            },
        }));
    }
    edges
}

/// What each delta changes, found in one walk of each tree. Snapshots get nothing.
fn stored_changes<K: Ord + Clone, V: Clone + PartialEq>(shape: &Shape<K, V>) -> Vec<Changes<K, V>> {
    let mut all: Vec<Changes<K, V>> = vec![Vec::new(); shape.groups.len()];
    for root in (0..all.len()).filter(|&place| shape.parents[place].is_none()) {
        let mut above = BTreeMap::<&K, Vec<&V>>::new();
        let mut pending: Vec<_> = shape.children[root].iter().map(|&child| (child, true)).collect();
        while let Some((place, is_entering)) = pending.pop() {
            for (key, value) in shape.deltas[place].rows.iter() {
                let values = above.entry(key).or_default();
                if is_entering {
                    let old = values.last().copied().or_else(|| shape.deltas[root].rows.get(key));
                    all[place]
                        .extend((old != Some(value)).then(|| (key.clone(), old.cloned(), value.clone())));
                    values.push(value);
                } else {
                    values.pop();
                }
            }
            if is_entering {
                pending.push((place, false));
                pending.extend(shape.children[place].iter().map(|&child| (child, true)));
            }
        }
    }
    all
}

/// How one group differs from the group that the probe is at. `None` is the empty state above all snapshots.
struct Probe<K, V> {
    at: Option<usize>,
    /// The value there, and the value that is wanted.
    differences: BTreeMap<K, (Option<V>, Option<V>)>,
}

impl<K: Ord + Clone, V: Clone + PartialEq> Probe<K, V> {
    fn along(at: Option<usize>, changes: &Changes<K, V>) -> Self {
        let difference =
            |(key, old, new): &(K, Option<V>, V)| (key.clone(), (old.clone(), Some(new.clone())));
        Self { at, differences: changes.iter().map(difference).collect() }
    }

    fn between(at: Option<usize>, there: &Rows<K, V>, wanted: &Rows<K, V>) -> Self {
        let (mut differences, mut there) = (BTreeMap::new(), there.iter().peekable());
        let surplus = |(key, value): &(K, V)| (key.clone(), (Some(value.clone()), None));
        for (key, value) in wanted.iter() {
            differences.extend(std::iter::from_fn(|| there.next_if(|(other, _)| other < key)).map(surplus));
            let old = there.next_if(|(other, _)| other == key).map(|(_, old)| old);
            if old != Some(value) {
                differences.insert(key.clone(), (old.cloned(), Some(value.clone())));
            }
        }
        differences.extend(there.map(surplus));
        Self { at, differences }
    }

    /// An edge of fewer than `size` changes from one of the latest groups.
    fn search(mut self, edges: &[Edge<K, V>], size: usize) -> Option<Edge<K, V>> {
        let (mut best, mut fewest) = (None, size);
        for candidate in (edges.len().saturating_sub(WINDOW)..edges.len()).rev() {
            if self.go_to(Some(candidate), edges, 8 * size + 256) && self.differences.len() < fewest {
                let change = |(key, (old, new)): (&K, &(Option<V>, Option<V>))| {
                    Some((key.clone(), old.clone(), new.clone()?))
                };
                if let Some(changes) = self.differences.iter().map(change).collect::<Option<Vec<_>>>() {
                    fewest = changes.len();
                    best = Some(Edge { parent: self.at, changes });
                }
            }
            if fewest <= 1 {
                break;
            }
        }
        best
    }

    /// Stays where it is if the path has more changes than `budget`.
    fn go_to(&mut self, goal: Option<usize>, edges: &[Edge<K, V>], mut budget: usize) -> bool {
        let (mut ends, mut paths) = ([self.at, goal], [Vec::new(), Vec::new()]);
        while let Some(later) = ends[0].max(ends[1]).filter(|_| ends[0] != ends[1]) {
            let (side, edge) = (usize::from(ends[1] == Some(later)), &edges[later]);
            let Some(left) = budget.checked_sub(edge.changes.len() + 1) else { return false };
            (budget, ends[side]) = (left, edge.parent);
            paths[side].push(&edge.changes);
        }
        for (key, old, new) in paths[0].iter().copied().flatten() {
            self.set(key, Some(new), old.as_ref());
        }
        for (key, old, new) in paths[1].iter().rev().copied().flatten() {
            self.set(key, old.as_ref(), Some(new));
        }
        self.at = goal;
        true
    }

    fn set(&mut self, key: &K, from: Option<&V>, to: Option<&V>) {
        let wanted = self.differences.remove(key).map_or_else(|| from.cloned(), |(_, wanted)| wanted);
        if wanted.as_ref() != to {
            self.differences.insert(key.clone(), (to.cloned(), wanted));
        }
    }
}
