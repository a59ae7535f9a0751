use std::time::Duration;

use super::*;

#[test]
fn writers_store_each_row_at_most_three_times_within_a_hundred_hops() {
    let forest = written(20_032, HopLimit::default(), |event| event);
    assert_eq!(forest.longest_chain(), 100);
    assert!(forest.rows() < 3 * 20_032, "{}", forest.rows());
    assert!(forest.state(Group(20_032)).iter().copied().eq((0..20_032).map(|event| (event, event))));
}

#[test]
fn a_resolved_state_that_lacks_a_key_of_every_side_is_a_snapshot() {
    let mut commit = Commit::on(Head::default(), HopLimit::default());
    let root = commit.add(1, Some('a'), &[], &Rolling::default());
    let sides =
        [commit.add(2, Some('b'), &[Number(1)], &root), commit.add(3, Some('c'), &[Number(1)], &root)];
    assert_eq!(commit.head.basis(), Basis::Forked([Group(2), Group(3)].into()));

    let both = commit.join(&sides, &latest_wins(sides.iter().map(Rolling::state)));
    assert_eq!(
        both.stored().map(|stored| (stored.delta.parent, stored.delta.rows.to_vec())),
        Some((Some(Group(2)), vec![('c', 3)]))
    );
    assert_eq!(commit.join(&sides, &sides[1].state()).group(), Group(3));
    assert_eq!(commit.join(&sides, &root.state()).stored().unwrap().delta.parent, None);
}

#[test]
fn a_cut_chain_never_hangs_from_a_retired_group() {
    let link = |group: u64, rows: u32, is_retired| Stored {
        group: Group(group),
        delta: Delta {
            parent: (group > 1).then(|| Group(group - 1)),
            rows: (0..rows).map(|key| (key, group)).collect(),
            clock: 0,
        },
        version: 0,
        is_retired,
    };
    let state = Rolling::default().with(link(1, 9, false)).with(link(2, 5, true)).with(link(3, 1, false));
    let head = Head { last_group: Group(3), ..Head::default() };
    let after = Commit::on(head, HopLimit::new(2).unwrap()).add(4, Some(7), &[], &state);
    let delta = &after.stored().unwrap().delta;
    assert_eq!(
        (delta.parent, &*delta.rows),
        (Some(Group(1)), &[(0, 3), (1, 2), (2, 2), (3, 2), (4, 2), (7, 4)][..])
    );
}

#[test]
fn a_purge_spares_the_tips_and_the_current_state() {
    let tip = Tip { number: Number(3), state: Group(2), event: () };
    let (head, horizon) = (
        Head { last: Number(9), last_group: Group(5), state: Group(4), tips: vec![tip] },
        Horizon(Number(5)),
    );
    let fates = [(2, false), (2, true), (3, false), (6, false)]
        .map(|(event, is_state)| horizon.fate(&head, Number(event), is_state));
    assert_eq!(fates, [Fate::Deleted, Fate::Detached, Fate::Kept, Fate::Kept]);
    let freed = [(1, 5), (1, 6), (2, 3), (4, 3)]
        .map(|(group, used)| horizon.frees(&head, Group(group), Number(used)));
    assert_eq!((freed, horizon.settled(&head)), ([true, false, false, false], Number(2)));
}

#[test]
fn a_batch_of_a_deletion_fits_itself_to_its_time() {
    let mut sweep = Sweep::new(400);
    let mut rows_after = |milliseconds, rounds| {
        (0..rounds).for_each(|_| sweep.pace(Duration::from_millis(milliseconds)));
        let Task::Clear { rows, .. } = sweep.next(Tombstone::default(), [Stage(0)]) else { panic!() };
        rows
    };
    assert_eq!(
        [(9, 1), (6, 9), (3, 1), (1, 50), (99, 50)].map(|(time, rounds)| rows_after(time, rounds)),
        [200, 200, 250, 2000, 100]
    );
}
