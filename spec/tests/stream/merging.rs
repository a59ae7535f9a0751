//! Announcements may be lost, repeated and reordered, so merging must be a join in a lattice.

use proptest::prelude::*;

use super::*;

const WRITERS: u64 = 3;

prop_compose! {
    fn any_announcement()(
        from in 1..=WRITERS,
        marks in prop::array::uniform3(1..30i64),
        finished in prop::collection::vec(2..30i64, 0..8),
    ) -> Announcement {
        let mut marks = marks;
        marks.sort();
        let mut announcement = announcement(from, WRITERS, marks[1]);
        (announcement.upto, announcement.seen) = (at(marks[0] / 3), at(marks[2]));
        announcement.finished = finished.into_iter().filter(|&value| value <= marks[2]).map(|value| id(value).into()).collect();
        announcement
    }
}

fn some_announcements() -> impl Strategy<Value = Vec<Announcement>> {
    prop::collection::vec(any_announcement(), 0..8)
}

fn after(heard: &[Announcement]) -> Node {
    let mut node = Node::new(&roster_of(WRITERS, Direction::Up));
    for announcement in heard {
        node.step(&Input::Heard(announcement.clone())).unwrap();
    }
    node
}

proptest! {
    #[test]
    fn merging_is_monotone(heard in some_announcements(), next in any_announcement()) {
        prop_assert!(after(&heard).token() <= after(&[heard, vec![next]].concat()).token());
    }

    #[test]
    fn merging_is_idempotent(heard in some_announcements()) {
        prop_assert_eq!(after(&heard), after(&[heard.clone(), heard].concat()));
    }

    #[test]
    fn merging_is_order_free((heard, shuffled) in some_announcements().prop_flat_map(|heard| (Just(heard.clone()), Just(heard).prop_shuffle()))) {
        prop_assert_eq!(after(&heard), after(&shuffled));
    }

    #[test]
    fn upto_is_what_rule_five_says(heard in some_announcements()) {
        let max_of = |number| heard.iter().filter(|a| a.incarnation == writer(number)).map(|a| a.max.get()).fold(1, i64::max);
        let least_max = (1..=WRITERS).map(max_of).min().unwrap();
        let mut upto = heard.iter().map(|a| a.upto.get()).fold(least_max, i64::max);
        while heard.iter().any(|a| a.finished.contains(id(upto + 1))) {
            upto += 1;
        }
        prop_assert_eq!(after(&heard).upto(), at(upto));
    }

    #[test]
    fn a_node_survives_serde(heard in some_announcements()) {
        let node = after(&heard);
        prop_assert_eq!(serde_json::from_str::<Node>(&serde_json::to_string(&node)?)?, node);
    }
}

#[test]
fn an_announcement_is_implied_only_if_it_teaches_nothing() {
    let mut heard = announcement(1, 2, 9);
    heard.upto = at(7);
    let echo = |change: fn(&mut Announcement)| {
        let mut echo = announcement(2, 2, 7);
        (echo.seen, echo.upto) = (at(9), at(7));
        change(&mut echo);
        echo.is_implied_by(&heard)
    };
    assert!(echo(|_| {}));
    assert!(!echo(|echo| echo.history = History::new(1)));
    assert!(!echo(|echo| echo.epoch = Epoch::new(3)));
    assert!(!echo(|echo| echo.seen = at(10)));
    assert!(!echo(|echo| echo.max = at(8)));
    assert!(!echo(|echo| echo.upto = at(8)));
    assert!(!echo(|echo| echo.finished = ids(&[(9, 9)])));
}
