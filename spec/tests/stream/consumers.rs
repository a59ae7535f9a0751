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

fn removals(lasts: &[i64]) -> Vec<Removal> {
    let mut removals = Vec::new();
    lasts.iter().for_each(|&last| Removal::record(&mut removals, id(last)));
    removals
}

#[test]
fn a_new_cursor_starts_where_it_asks_to_or_is_refused() {
    let starts = [Start::Beginning, Start::Oldest, Start::After(at(3)), Start::After(at(4)), Start::End];
    let positions = |trimmed, removals: &[Removal], end| {
        starts.map(|start| start.position(at(trimmed), removals, at(end)).ok().map(Position::get))
    };
    assert_eq!(positions(0, &[], 9), [Some(0), Some(0), Some(3), Some(4), Some(9)]);
    assert_eq!(positions(4, &[], 9), [None, Some(4), None, Some(4), Some(9)]);
    assert_eq!(positions(0, &removals(&[6]), 9), [None, Some(0), Some(3), Some(4), Some(9)]);
    // This node's upto is behind that of the one which trimmed.
    assert_eq!(Start::End.position(at(4), &[], at(2)), Ok(at(4)));
    assert_eq!(Start::default(), Start::Beginning);
}

#[test]
fn a_removal_replaces_those_that_reach_no_further() {
    let kept = |lasts: &[i64]| -> Vec<_> {
        removals(lasts).iter().map(|removal| (removal.number.get(), removal.last.get())).collect()
    };
    assert_eq!(kept(&[9, 5]), [(1, 9), (2, 5)]);
    assert_eq!(kept(&[9, 5, 5]), [(1, 9), (3, 5)]);
    assert_eq!(kept(&[9, 5, 12]), [(3, 12)]);
    assert_eq!(kept(&[-9, -5]), [(1, -9), (2, -5)]);
}

#[test]
fn a_reader_is_told_of_each_newer_removal_beyond_its_position() {
    let removals = removals(&[9, 5]);
    let passes = |told| [4, 5, 8, 9].map(|position| Told::new(told).check(at(position), &removals).is_ok());
    assert_eq!(passes(0), [false, false, false, true]);
    assert_eq!(passes(1), [false, true, true, true]);
    assert_eq!(passes(2), [true; 4]);
    assert!(Told::default().check(at(4), &removals).unwrap_err().to_string().contains("purged"));
}

#[test]
fn a_reset_accepts_the_removals_and_a_claim_does_not() {
    let (told, removals) = (Told::new(1), removals(&[9, 5]));
    assert_eq!(told.after(Bookmark::reset(at(3), Term::new(1)), &removals), Told::new(2));
    assert_eq!(told.after(claim(None, 1, 0).unwrap(), &removals), told);
}

#[test]
fn a_key_goes_only_when_its_entries_have_gone_and_its_lifetime_is_over() {
    let key = KeptKey::new(id(5), Millis::new(100), Millis::new(50));
    let may_go = |(trimmed, now)| key.may_go(at(trimmed), Millis::new(now));
    assert_eq!([(5, 150), (4, 150), (5, 149)].map(may_go), [true, false, false]);
    assert_eq!(KeptKey::new(id(5), Millis::new(1), Millis::new(u64::MAX)).expires, Millis::new(u64::MAX));
}

#[test]
fn a_cursor_is_replaced_only_if_it_is_unchanged_and_lands_on_nothing_trimmed() {
    let cursor = |position, term| Some(Bookmark::reset(at(position), Term::new(term)));
    for (stored, old, new, may) in [
        (None, None, cursor(5, 2), true),
        (None, None, cursor(4, 2), false),
        (cursor(7, 1), None, cursor(7, 2), false),
        (cursor(8, 1), cursor(7, 1), cursor(7, 2), false),
        (cursor(7, 1), cursor(7, 1), cursor(5, 2), true),
        (cursor(7, 1), cursor(7, 1), cursor(4, 2), false),
        // A forced trim has passed it. It can still be claimed, to be told so, and dropped.
        (cursor(3, 1), cursor(3, 1), cursor(3, 2), true),
        (cursor(3, 1), cursor(3, 1), None, true),
    ] {
        assert_eq!(Bookmark::may_replace(stored, old, new, at(5)), may, "{stored:?}, {old:?}, {new:?}");
    }
}

#[test]
fn entries_go_without_force_only_if_every_cursor_has_passed_them() {
    assert!(Trim::may_take(id(5), false, []));
    assert!(Trim::may_take(id(5), false, [at(5), at(9)]));
    assert!(!Trim::may_take(id(5), false, [at(9), at(4)]));
    assert!(!Trim::may_take(id(-5), false, [at(-4)]));
    assert!(Trim::may_take(id(5), true, [at(4)]));
}

#[test]
fn a_reader_without_a_cursor_is_told_once_unless_it_starts_at_the_beginning() {
    let removals = [Removal { number: Told::new(2), last: id(9) }];
    for (position, known, is_told) in
        [(0, None, false), (5, None, true), (5, Some(1), true), (5, Some(2), false), (9, None, false)]
    {
        let mut told = Told::at_first(at(position), known.map(Told::new), &removals);
        assert_eq!(told.tell(at(position), &removals).is_err(), is_told, "at {position}, knowing {known:?}");
        assert_eq!(told.tell(at(position), &removals), Ok(()));
    }
}
