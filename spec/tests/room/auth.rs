use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;

/// An event and all that it rests on.
fn chain(cites: &[BTreeSet<u64>], events: impl IntoIterator<Item = u64>) -> BTreeSet<u64> {
    let mut all: BTreeSet<_> = events.into_iter().collect();
    for event in (1..=cites.len() as u64).rev() {
        if all.contains(&event) {
            all.extend(cites[event as usize - 1].iter().filter(|&&cited| cited < event));
        }
    }
    all
}

proptest! {
    #[test]
    fn the_index_agrees_with_the_definitions(
        cites in prop::collection::vec(prop::collection::btree_set(1..25_u64, 0..4), 24),
        sets in prop::collection::vec(prop::collection::btree_set(1..25_u64, 0..4), 3..6),
    ) {
        let numbers = |events: &BTreeSet<u64>| events.iter().copied().map(Number).collect::<Vec<_>>();
        let mut graph = AuthGraph::default();
        (1..).zip(&cites).for_each(|(event, cited)| graph.push(Number(event), numbers(cited)));

        let (shared, sides) = (&sets[0], &sets[1..]);
        let chains: Vec<_> = sides.iter().map(|side| chain(&cites, side.union(shared).copied())).collect();
        let in_some = |event: &u64| (1..chains.len()).contains(&chains.iter().filter(|chain| chain.contains(event)).count());
        let found = graph.difference(numbers(shared), &sides.iter().map(numbers).collect::<Vec<_>>());
        prop_assert_eq!(found, (1..25).filter(in_some).map(Number).collect());

        let below = chain(&cites, shared.clone());
        let between = below.into_iter().filter(|&event| !chain(&cites, [event]).is_disjoint(shared)).map(Number);
        prop_assert_eq!(graph.between(&numbers(shared).into_iter().collect()), between.collect());
    }
}
