use std::time::Duration;

use super::*;

fn claim(stored: Option<Bookmark>, term: u64, now: u64) -> Result<Bookmark, Duration> {
    Bookmark::claim(
        stored,
        at(7),
        Term::new(term),
        Lease { renewed: Millis::new(now), length: Millis::new(900) },
    )
}

#[test]
fn a_cursor_is_claimed_when_it_is_new_let_go_run_out_or_already_ours() {
    let held = claim(None, 1, 0).unwrap();
    assert_eq!(held.position, at(7));
    assert_eq!(claim(Some(held), 2, 899), Err(Duration::from_millis(1)));
    assert_eq!(claim(Some(held), 2, 900).unwrap().term, Term::new(2));
    assert_eq!(claim(Some(held), 1, 5).unwrap().term, Term::new(1));
    assert_eq!(claim(Some(Bookmark::reset(at(3), Term::new(1))), 2, 0).unwrap().position, at(3));
}

#[test]
fn a_move_goes_forward_once_and_only_in_its_term() {
    let held = claim(None, 1, 0).unwrap();
    let step = Move::forward(held.term, at(7), at(9)).unwrap();
    let moved = held.after(step).unwrap();
    assert_eq!((moved.position, moved.after(step)), (at(9), None));
    assert_eq!(claim(Some(held), 2, 900).unwrap().after(step), None);
    assert_eq!([at(6), at(7)].map(|to| Move::forward(held.term, at(7), to)), [None; 2]);
}

#[test]
fn a_reader_is_refused_before_the_trimmed_and_beyond_the_sequence() {
    let scan = Scan::after(at(-5));
    assert_eq!([-5, -6].map(|trimmed| scan.check_kept(at(trimmed)).is_ok()), [true, false]);
    assert_eq!([-5, -4].map(|sequence| scan.check_issued(at(sequence)).is_ok()), [true, false]);
}

#[test]
fn trimming_stops_at_upto_at_the_first_young_entry_and_at_the_slowest_cursor() {
    let oldest = [(2, Some(0)), (3, Some(40)), (5, Some(41)), (6, Some(0)), (7, None)];
    let oldest = oldest.map(|(value, time)| (id(value), time.map(Millis::new)));
    let cut = |trim: Trim, cursors: &[(char, Position)]| {
        let (last, cursor) = trim.cut(&oldest, cursors, Millis::new(100));
        (last.map(Id::get), cursor.copied())
    };
    let (all, aged) = (Trim::through(at(9)), |age| Trim::older_than(Duration::from_millis(age)));
    assert_eq!([all.reach(at(8)), all.reach(at(10)), aged(1).reach(at(10))], [at(8), at(9), at(10)]);
    assert_eq!(
        [all, aged(60), aged(0), aged(101)].map(|trim| cut(trim, &[]).0),
        [Some(7), Some(3), Some(6), None]
    );
    let cursors = [('a', at(6)), ('b', at(3))];
    assert_eq!([cut(all, &cursors), cut(all.force(), &cursors)], [(Some(3), Some('b')), (Some(7), None)]);
}

#[test]
fn a_page_splits_without_a_gap_or_an_overlap() {
    let page = |after, through| Page { after: at(after), through: at(through) };
    assert_eq!(page(-3, -9).split(Direction::Down, 5), Some([page(-3, -8), page(-8, -9)]));
    assert_eq!(page(3, 9).split(Direction::Up, 6), None);
}
