//! Getting from the stored forest to a new layout, with no chain too long on the way.
//!
//! Groups are rewritten from the oldest on. One that moves down takes its old subtree along, which may then reach too
//! far. So a step goes on until no subtree does, or until it has stored as many rows as it costs to hang those
//! subtrees higher up for the time being. That at most doubles the rows that are written.

use std::collections::BTreeMap;

use super::layout::{Placed, chain_to};
use super::shape::{Shape, heights};
use crate::room::{Delta, Rows, Step};

pub fn steps<K: Ord + Clone, V: Clone + PartialEq>(
    shape: &Shape<K, V>,
    target: &[Placed<K, V>],
    most_hops: usize,
) -> Vec<Step<K, V>> {
    let heights = heights(&shape.parents);
    // The links above an old child that it must take the place of, for its subtree to fit.
    let passed_links = |child: usize| {
        let fitting = most_hops - heights[child][0];
        chain_to(shape.parents[child], target).split_off(fitting)
    };
    let (mut steps, mut step, mut stored) = (Vec::new(), Step::default(), 0);
    let (mut too_low, mut cost, mut was_lifted) = (BTreeMap::new(), 0, vec![false; target.len()]);

    for (place, placed) in target.iter().enumerate() {
        cost -= too_low.remove(&place).unwrap_or(0);
        let is_same =
            placed.parent == shape.parents[place] && placed.changes.len() == shape.deltas[place].rows.len();
        if was_lifted[place] || !is_same {
            let delta =
                Delta { parent: shape.group_at(placed.parent), rows: placed.rows(), clock: placed.clock };
            stored += delta.rows.len();
            step.rewrites.insert(shape.groups[place], delta);
        }
        for &child in
            shape.children[place].iter().filter(|&&child| placed.hops + 1 + heights[child][0] > most_hops)
        {
            let passed: usize = passed_links(child).iter().map(|link| link.changes.len()).sum();
            let price = 1 + passed + shape.deltas[child].rows.len();
            too_low.insert(child, price);
            cost += price;
        }
        if step.rewrites.is_empty() || cost > stored {
            continue;
        }
        for child in std::mem::take(&mut too_low).into_keys() {
            let (links, old) = (passed_links(child), shape.deltas[child]);
            let layers: Vec<_> = links.iter().map(|link| link.rows()).chain([old.rows.clone()]).collect();
            let delta = Delta {
                parent: shape.group_at(links[0].parent),
                rows: Rows::overlay(&layers),
                clock: old.clock,
            };
            step.rewrites.insert(shape.groups[child], delta);
            was_lifted[child] = true;
        }
        steps.push(std::mem::take(&mut step));
        (stored, cost) = (0, 0);
    }
    steps
}
