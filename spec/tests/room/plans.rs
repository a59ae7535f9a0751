use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::*;

type Room = Forest<u32, u32>;

/// For each key, the group whose row counts and its value. This shares nothing with `Forest::state`.
fn sources(forest: &Room, group: Group) -> BTreeMap<u32, (Group, u32)> {
    let (mut found, mut next) = (BTreeMap::new(), Some(group));
    while let Some(group) = next {
        let delta = &forest.groups()[&group];
        delta.rows.iter().for_each(|&(key, value)| _ = found.entry(key).or_insert((group, value)));
        next = delta.parent;
    }
    found
}

fn states(forest: &Room, groups: &BTreeSet<Group>) -> Vec<Vec<(u32, u32)>> {
    let state = |&group| sources(forest, group).into_iter().map(|(key, (_, value))| (key, value)).collect();
    groups.iter().map(state).collect()
}

/// Makes each step, and checks what must hold after it.
fn follow(forest: &mut Room, plan: &Plan<u32, u32>, kept: &BTreeSet<Group>, hops: usize, may_grow: bool) {
    let wanted = states(forest, kept);
    for step in plan.steps() {
        let rows = forest.rows();
        forest.apply(step);
        assert!(may_grow || forest.rows() <= rows);
        let has_parent = |(&group, delta): (&Group, &Delta<_, _>)| {
            delta.parent.is_none_or(|parent| parent < group && forest.groups().contains_key(&parent))
        };
        assert!(forest.groups().iter().all(has_parent) && forest.longest_chain() <= hops);
        assert_eq!(states(forest, kept), wanted);
    }
}

/// Mostly chains, with forks, far jumps, and snapshots that repeat a state.
fn forests() -> impl Strategy<Value = Room> {
    let back = prop_oneof![12 => Just(1_u64), 3 => 2..5_u64, 1 => 5..90_u64];
    let rows = prop_oneof![4 => prop::collection::vec((0..40_u32, 0..3_u32), 1), 1 => prop::collection::vec((0..8_u32, 0..3_u32), 0..5)];
    prop::collection::vec((back, rows, prop::bool::weighted(0.15)), 1..120).prop_map(|groups| {
        let mut forest = Room::default();
        for (group, (back, mut rows, is_snapshot)) in (1_u64..).zip(groups) {
            let mut parent = group.checked_sub(back).filter(|&parent| parent > 0).map(Group);
            if let Some(parent) = parent.take_if(|_| is_snapshot) {
                rows.splice(..0, forest.state(parent).iter().copied());
            }
            forest
                .insert(Group(group), Delta { parent, rows: rows.into_iter().collect(), clock: 0 })
                .unwrap();
        }
        forest
    })
}

proptest! {
    #[test]
    fn a_purge_keeps_survivors_adds_nothing_and_leaves_nothing_unused(
        mut forest in forests(), dice in prop::collection::vec(0..10, 120), odds in 0..10, batch in 0..200_usize,
    ) {
        let kept: BTreeSet<_> = forest.groups().keys().copied().filter(|group| dice[group.0 as usize - 1] < odds).collect();
        let (hops, survives) = (forest.longest_chain(), |group| kept.contains(&group));

        let (mut preserved, plan) = (forest.clone(), Plan::purge(&forest, survives, Unused::Preserve));
        follow(&mut preserved, &plan, &kept, hops, false);
        let left = preserved.groups().keys().copied().collect();
        prop_assert_eq!(states(&preserved, &left), states(&forest, &left));

        let plan = Plan::purge(&forest, survives, Unused::Prune).in_batches(&forest, batch);
        follow(&mut forest, &plan, &kept, hops, false);
        let used: BTreeSet<_> = kept.iter().flat_map(|&group| sources(&forest, group)).map(|(key, (group, _))| (group, key)).collect();
        prop_assert_eq!(used.len(), forest.rows());
        prop_assert!(Plan::purge(&forest, survives, Unused::Prune).steps().is_empty());
    }

    #[test]
    fn compression_keeps_every_state_and_the_hop_limit(mut forest in forests(), limits in [1..12_usize, 1..12], batch in 0..100_usize) {
        for limit in limits {
            let (all, rows, hops) = (forest.groups().keys().copied().collect(), forest.rows(), forest.longest_chain());
            let plan = Plan::compress(&forest, HopLimit::new(limit).unwrap()).in_batches(&forest, batch);
            follow(&mut forest, &plan, &all, hops.max(limit), true);
            prop_assert!(forest.longest_chain() <= limit && (hops > limit || forest.rows() <= rows));
        }
    }
}

#[test]
fn a_forest_refuses_a_parent_that_is_missing_or_newer() {
    let (mut forest, on) = (Room::default(), |parent| Delta { parent, rows: Rows::default(), clock: 0 });
    forest.insert(Group(5), on(None)).unwrap();
    for (group, parent) in [(6, 4), (4, 5), (5, 5)] {
        assert!(forest.insert(Group(group), on(Some(Group(parent)))).is_err());
    }
}
