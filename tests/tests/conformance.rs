//! SQLite passes the store's conformance tests, and a store that breaks a promise does not.

use plimsoll::store::conformance;
use plimsoll::{Plimsoll, Position, Sqlite};
use plimsoll_tests::{FaultyStore, StoreFault};

async fn two_handles(folder: &tempfile::TempDir) -> [Sqlite; 2] {
    let open = || Sqlite::options().open(folder.path().join("store.db"));
    [open().await.unwrap(), open().await.unwrap()]
}

#[tokio::test]
async fn sqlite_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let [one, other] = two_handles(&folder).await;
    assert_eq!(conformance::run(&one, &other).await, []);
}

#[tokio::test]
async fn each_broken_promise_fails_its_test() {
    for (fault, test) in [
        (StoreFault::GuessesOutcomes, "settling_tells_how_a_write_ended"),
        (StoreFault::HasNoFence, "the_fence_stops_a_writer_that_has_gone"),
        (StoreFault::ReadsEpochEarly, "a_grant_carries_the_latest_epoch"),
        (StoreFault::TrustsTheSequence, "the_roster_alone_gives_a_safe_position"),
        (StoreFault::HidesShortPages, "pages_are_exact"),
        (StoreFault::ForgetsKeys, "an_idempotency_key_is_used_once"),
        (StoreFault::RewindsCursors, "a_cursor_moves_only_from_where_it_stands"),
        (StoreFault::IgnoresTerms, "a_cursor_obeys_only_its_term"),
        (StoreFault::TrimsPastCursors, "trimming_stops_at_cursors_and_leaves_its_mark"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let [one, other] = two_handles(&folder).await.map(|store| FaultyStore(store, fault));
        let failures = conformance::run(&one, &other).await;
        assert!(failures.iter().any(|failure| failure.test == test), "{fault:?} gave {failures:?}");
    }
}

#[tokio::test]
async fn a_lost_reply_still_ends_in_a_receipt() {
    let folder = tempfile::tempdir().unwrap();
    let [store, _] = two_handles(&folder).await;
    let writer =
        Plimsoll::new(FaultyStore(store, StoreFault::LosesReplies)).writer("orders", "a").await.unwrap();
    assert_eq!(writer.append("x").await.unwrap().id().get(), 2);
    assert_eq!(writer.reserve(1).await.unwrap().append("y").await.unwrap().id().get(), 3);
    assert_eq!(writer.positions().min, Some(Position::new(3)));
}
