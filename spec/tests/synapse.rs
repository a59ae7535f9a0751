//! Synapse's rule.

use plimsoll_spec::synapse::Belief;

fn at(position: i64) -> Belief {
    let mut belief = Belief::default();
    ["a", "b", "c"].into_iter().for_each(|writer| belief.hear_position(writer, position, position));
    belief
}

#[test]
fn a_silent_writer_holds_the_position_only_from_the_first_hole() {
    let mut belief = at(4);
    assert!(!belief.hear_row("a", 5) && !belief.hear_row("b", 6));
    assert_eq!((belief.upto(), belief.blockers()), (Some(6), vec![]));
    belief.hear_row("a", 8);
    assert_eq!((belief.upto(), belief.blockers()), (Some(6), vec![("c", Some(4)), ("b", Some(6))]));
    belief.hear_position("b", 6, 8);
    belief.hear_position("c", 4, 8);
    assert_eq!((belief.upto(), belief.blockers()), (Some(8), vec![]));
}

#[test]
fn a_restart_vouches_for_an_open_id_and_its_row_is_lost_once() {
    let mut belief = at(4);
    belief.hear_position("b", 5, 5);
    assert_eq!([belief.hear_row("a", 5), belief.hear_row("a", 5)], [true, false]);
}

#[test]
fn a_row_that_a_position_overtook_was_fetched_unless_that_position_denied_it() {
    for (previous, is_lost) in [(5, false), (4, true)] {
        let mut belief = at(4);
        belief.hear_position("a", previous, 5);
        assert_eq!(belief.hear_row("a", 5), is_lost);
    }
}

#[test]
fn a_writer_that_is_first_heard_late_is_not_blamed_for_that() {
    let mut belief = Belief::default();
    assert_eq!([("a", 7), ("a", 9), ("b", 6)].map(|(writer, id)| belief.hear_row(writer, id)), [false; 3]);
    assert_eq!(belief.upto(), Some(7));
    belief.expect("c", None);
    belief.hear_position("b", 6, 9);
    assert_eq!((belief.upto(), belief.blockers()), (Some(7), vec![("c", None)]));
}

#[test]
fn a_long_stall_with_many_holes_ends_where_it_should() {
    let mut belief = at(0);
    assert!(!(1..20_000).any(|half| belief.hear_row("a", 2 * half)));
    assert_eq!(belief.upto(), Some(0));
    ["b", "c"].into_iter().for_each(|writer| belief.hear_position(writer, 0, i64::MAX));
    assert_eq!(
        (belief.upto(), belief.hear_row("a", 2), belief.hear_row("a", 39_997)),
        (Some(39_998), false, true)
    );
}

#[test]
fn a_row_that_was_read_at_the_start_is_not_lost_when_its_announcement_comes() {
    let mut belief = Belief::default();
    belief.expect("a", Some(101));
    belief.start_at(101);
    assert_eq!([100, 101].map(|id| belief.hear_row("a", id)), [false; 2]);
    assert_eq!(belief.upto(), Some(101));
}
