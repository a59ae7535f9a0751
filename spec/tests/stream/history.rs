use super::*;

const FIRST: ServerState = ServerState { tables: 1, run: 1, timeline: 2, end: 100, recovered_to: Some(10) };

fn witness() -> Witness {
    let mut witness = Witness::new(FIRST);
    witness.rely_on(FIRST, 100);
    witness
}

#[test]
fn a_server_passes_only_if_it_has_all_that_was_relied_on() {
    let later = |timeline, end, recovered_to| ServerState { run: 2, timeline, end, recovered_to, ..FIRST };
    for (state, refusal) in [
        (FIRST, None),
        (later(2, 100, None), None),
        (later(2, 500, Some(100)), None),
        (later(3, 500, Some(100)), None),
        (ServerState { tables: 2, ..FIRST }, Some("created anew")),
        (later(1, 500, None), Some("replaced")),
        (later(2, 500, Some(99)), Some("recovered less")),
        (later(3, 500, Some(99)), Some("recovered less")),
        (later(3, 500, None), Some("cannot be told")),
        (later(2, 99, None), Some("shorter")),
    ] {
        let verdict = witness().check(state).err().map(|refusal| refusal.to_string());
        assert_eq!(verdict.is_some(), refusal.is_some(), "{state:?}");
        assert!(verdict.unwrap_or_default().contains(refusal.unwrap_or_default()), "{state:?}");
    }
}

#[test]
fn a_late_answer_of_the_old_run_is_not_held_against_the_new() {
    let (mut witness, copy) = (witness(), witness());
    let recovered = ServerState { run: 2, end: 300, recovered_to: Some(100), ..FIRST };
    for (state, place) in [(recovered, 300), (FIRST, 900)] {
        witness.follow(copy, state);
        witness.rely_on(state, place);
    }
    assert_eq!(witness.check(recovered), Ok(()));
    assert!(witness.check(ServerState { end: 299, ..recovered }).is_err());
}

#[test]
fn a_sequence_behind_its_roster_has_gone_back() {
    let mut roster = roster_of(0, Direction::Up);
    roster.record_sequence(at(5));
    assert_eq!([5, 4].map(|value| Watermark::of(&roster).check_sequence(at(value)).is_ok()), [true, false]);
}

#[test]
fn a_crash_shows_as_another_run_or_another_recovery() {
    let later = [
        ServerState { end: 900, ..FIRST },
        ServerState { run: 2, ..FIRST },
        ServerState { recovered_to: Some(11), ..FIRST },
    ];
    assert_eq!(later.map(|later| witness().last_state().may_have_crashed_before(later)), [false, true, true]);
}
