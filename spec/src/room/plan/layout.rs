//! Fitting a lineage within the hop limit, by the rule that writers follow. Unlike them it knows what comes next.

use std::collections::BTreeMap;

use super::lineage::{Changes, Edge};
use super::shape::heights;
use crate::room::hops::Weight;
use crate::room::{HopLimit, Rows};

/// How a group is to be stored.
pub struct Placed<K, V> {
    pub parent: Option<usize>,
    pub changes: Changes<K, V>,
    pub clock: u64,
    pub hops: usize,
}

pub fn within<K: Ord + Clone, V: Clone + PartialEq>(
    edges: Vec<Edge<K, V>>,
    limit: HopLimit,
) -> Vec<Placed<K, V>> {
    let heights = heights(&edges.iter().map(|edge| edge.parent).collect::<Vec<_>>());
    let mut layout = Vec::<Placed<K, V>>::with_capacity(edges.len());
    for (Edge { parent, changes }, [height, second]) in edges.into_iter().zip(heights) {
        let (hops, clock) = parent.map_or((0, 0), |parent| (layout[parent].hops + 1, layout[parent].clock));
        // Merging just before a fork saves each of its branches from merging by itself.
        let spare = second.min(limit.get() / 4);
        if hops + spare <= limit.get() {
            layout.push(Placed { parent, changes, clock, hops });
            continue;
        }
        let chain = chain_to(parent, &layout);
        let weights = chain.iter().map(|link| Weight { clock: link.clock, rows: link.changes.len() });
        let (due_place, due) = limit.cut(weights, spare);
        // Near the end of a branch, fewer hops are needed than the rule would free.
        let place = due_place.max(limit.get().saturating_sub(height)).min(chain.len() - 1);
        let changes = compose(chain[place..].iter().map(|link| &link.changes).chain([&changes]));
        layout.push(Placed { parent: chain[place].parent, changes, clock: clock.max(due), hops: place });
    }
    layout
}

/// From the snapshot down to `last`.
pub fn chain_to<K, V>(last: Option<usize>, layout: &[Placed<K, V>]) -> Vec<&Placed<K, V>> {
    let mut chain: Vec<_> =
        std::iter::successors(last.map(|last| &layout[last]), |link| Some(&layout[link.parent?])).collect();
    chain.reverse();
    chain
}

impl<K: Ord + Clone, V: Clone> Placed<K, V> {
    pub fn rows(&self) -> Rows<K, V> {
        self.changes.iter().map(|(key, _, value)| (key.clone(), value.clone())).collect()
    }
}

fn compose<'a, K: Ord + Clone + 'a, V: Clone + PartialEq + 'a>(
    layers: impl Iterator<Item = &'a Changes<K, V>>,
) -> Changes<K, V> {
    let mut all = BTreeMap::new();
    for (key, old, new) in layers.flatten() {
        all.entry(key).or_insert((old, new)).1 = new;
    }
    let changed = all.into_iter().filter(|(_, (old, new))| old.as_ref() != Some(new));
    changed.map(|(key, (old, new))| (key.clone(), old.clone(), new.clone())).collect()
}
