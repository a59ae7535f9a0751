//! A forest as vectors. A group's *place* is its rank, so a parent has a lower place than its children.

use crate::room::{Delta, Forest, Group};

pub struct Shape<'a, K, V> {
    pub groups: Vec<Group>,
    pub deltas: Vec<&'a Delta<K, V>>,
    pub parents: Vec<Option<usize>>,
    pub children: Vec<Vec<usize>>,
}

impl<'a, K: Ord + Clone, V: Clone> Shape<'a, K, V> {
    pub fn of(forest: &'a Forest<K, V>) -> Self {
        let (groups, deltas): (Vec<Group>, Vec<_>) = forest.groups().iter().unzip();
        let parents: Vec<_> = deltas.iter().map(|delta| groups.binary_search(&delta.parent?).ok()).collect();
        let mut children = vec![Vec::new(); groups.len()];
        for (child, parent) in parents.iter().enumerate() {
            parent.iter().for_each(|&parent| children[parent].push(child));
        }
        Self { groups, deltas, parents, children }
    }

    pub fn group_at(&self, place: Option<usize>) -> Option<Group> {
        place.map(|place| self.groups[place])
    }
}

/// For each place, the most hops down from it, and the most through any other child than that way's.
pub fn heights(parents: &[Option<usize>]) -> Vec<[usize; 2]> {
    let mut heights = vec![[0, 0]; parents.len()];
    for (place, parent) in parents.iter().enumerate().rev() {
        if let Some(parent) = *parent {
            let ([most, second], through_here) = (heights[parent], heights[place][0] + 1);
            heights[parent] = [most.max(through_here), second.max(most.min(through_here))];
        }
    }
    heights
}
