use std::collections::BTreeSet;

use plimsoll_spec::{InvalidName, Name};
use proptest::prelude::*;

use super::*;

proptest! {
    #[test]
    fn an_id_set_is_a_set(spans in prop::collection::vec((1..60i64, 0..6i64), 0..12), sign in prop_oneof![Just(1), Just(-1)]) {
        let (mut set, mut plain) = (IdSet::default(), BTreeSet::new());
        for (first, more) in spans {
            let before = plain.len();
            plain.extend((first..=first + more).map(|value| id(sign * value)));
            let was_news = set.insert(Span::new(id(sign * first), id(sign * (first + more))).unwrap());
            prop_assert_eq!(was_news, plain.len() > before);
        }
        prop_assert!(set.iter().eq(plain.iter().copied()));
        prop_assert!((1..70).all(|value| set.contains(id(sign * value)) == plain.contains(&id(sign * value))));
        prop_assert_eq!((set.first(), set.last(), set.is_empty()), (plain.first().copied(), plain.last().copied(), plain.is_empty()));
        let spans: Vec<_> = set.spans().collect();
        prop_assert!(spans.windows(2).all(|pair| pair[0].last().position() < pair[1].first().before()));
        prop_assert_eq!(serde_json::from_str::<IdSet>(&serde_json::to_string(&set)?)?, set);
    }
}

#[test]
fn later_means_further_from_zero() {
    assert!(at(0) < at(1) && at(2) < at(3) && at(0) < at(-1) && at(-2) < at(-3) && at(-2) < at(i64::MIN));
    assert_eq!([id(2).before(), id(-2).before(), id(1).before()], [at(1), at(-1), Position::BEGINNING]);
    assert_eq!([at(2).distance_to(at(9)), at(-2).distance_to(at(-9)), at(9).distance_to(at(2))], [7, 7, 0]);
    assert_eq!(Position::from(id(-4)).get(), -4);
    assert_eq!(Id::new(0), None);
}

#[test]
fn a_sequence_stops_at_the_ends_of_i64() {
    let taken = |direction: Direction, sequence, count| direction.take(at(sequence), count).map(IdSet::from);
    assert_eq!(taken(Direction::Up, i64::MAX - 2, 2), Some(ids(&[(i64::MAX - 1, i64::MAX)])));
    assert_eq!(taken(Direction::Down, i64::MIN + 2, 2), Some(ids(&[(i64::MIN + 1, i64::MIN)])));
    assert_eq!(taken(Direction::Down, i64::MIN + 2, 2).unwrap().iter().count(), 2);
    assert_eq!(taken(Direction::Up, i64::MAX - 2, 3), None);
    assert_eq!(taken(Direction::Down, i64::MIN, 1), None);
    assert_eq!(taken(Direction::Up, 5, 0), None);
    assert_eq!(taken(Direction::Up, -5, 1), None);
}

#[test]
fn text_that_is_no_set_of_ids_is_refused() {
    for bad in ["[[0,3]]", "[[5,3]]", "[[-2,3]]", "[[2,3],[-5,-6]]"] {
        assert!(serde_json::from_str::<IdSet>(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_scan_neither_skips_nor_repeats() {
    let mut scan = Scan::after(at(3));
    assert_eq!([scan.plan(at(2)), scan.plan(at(3))], [None, None]);
    let page = scan.plan(at(9)).unwrap();
    assert_eq!((page.after, page.through), (at(3), at(9)));
    scan.complete(page, Some(id(5)));
    assert_eq!(scan.position(), at(5));
    scan.complete(page, None);
    scan.pass(at(4));
    assert_eq!(scan.position(), at(9));
}

#[test]
fn a_name_is_any_short_text_and_prints_safely() {
    let name: Name = "a\"\u{1b}[2J".parse().unwrap();
    assert_eq!(name.to_string(), r#""a\"\u{1b}[2J""#);
    assert_eq!(serde_json::from_str::<Name>(&serde_json::to_string(&name).unwrap()).unwrap(), name);
    assert!("x".repeat(255).parse::<Name>().is_ok());
    assert_eq!("x".repeat(256).parse::<Name>(), Err(InvalidName::TooLong(256)));
    assert_eq!(["".parse::<Name>(), "a\0".parse()], [Err(InvalidName::Empty), Err(InvalidName::Nul)]);
}

#[test]
fn values_print_as_the_docs_spell_them() {
    let printed =
        format!("{} {} {} {} {}", ids(&[(2, 2), (5, 7)]), id(-3), Direction::Up, Direction::Down, writer(4));
    assert_eq!(printed, "2, 5..7 -3 up down 4");
    assert_eq!(format!("{:9}|", Invariant::Progress), "progress |");
}
