//! Commands that go to the end of a stream get there, or say who keeps them from it.

use super::*;

on_both_stores!(
    tail_waits_out_a_dead_writer_and_says_so,
    a_reset_to_the_end_does_not_land_short_of_it_behind_a_dead_writer,
    tail_prints_what_is_persisted_and_names_the_live_writer_that_holds_the_rest_back,
    a_reset_to_the_end_fails_and_names_the_live_writer_that_holds_it_back,
);

/// The writer `victim` appends a line and dies, and another appends five. Returns the last ID.
async fn append_around_a_death<S: Kind>(site: &Site<S>) -> String {
    if site.server.is_some() {
        let mut victim = site.start("append STORE log --writer victim --lease 3s");
        victim.say("1");
        victim.until(|_| true);
    } else {
        // On SQLite only an open ID holds a stream back, and the command never has one.
        let (process, db) = (Pausable::new(), S::process(site.address.clone(), lease_of(3)));
        let dying = process.spawn(async {
            let victim = db.await.writer("log", "victim").await.unwrap();
            victim.append("1").await.unwrap();
            std::mem::forget((victim.reserve(1).await.unwrap(), victim));
        });
        dying.await.unwrap();
    }
    let acknowledged = site.shell.pipe("2\n3\n4\n5\n6\n", &site.arguments("append STORE log")).ok();
    acknowledged.lines().last().unwrap().to_owned()
}

async fn tail_waits_out_a_dead_writer_and_says_so<S: Kind>(site: Site<S>) {
    append_around_a_death(&site).await;
    let tail = site.run("tail STORE log");
    assert_eq!(data_in(&tail.out), ["1", "2", "3", "4", "5", "6"], "{tail:?}");
    assert!(tail.code == Some(0) && tail.err.contains("victim"), "{tail:?}");
}

async fn a_reset_to_the_end_does_not_land_short_of_it_behind_a_dead_writer<S: Kind>(site: Site<S>) {
    let end = append_around_a_death(&site).await;
    let reset = site.run("cursor reset STORE log c --to end");
    if reset.code == Some(0) {
        assert_eq!(position_of(&site.open().await, "log", "c").await.to_string(), end);
    } else {
        reset.fails_with("victim");
    }
}

/// The writer `dawdler` has an ID open between two entries.
async fn hold_an_id<S: Kind>(site: &Site<S>) -> (Writer<S>, Reservation<S>) {
    let writer = site.open().await.writer("log", "dawdler").await.unwrap();
    writer.append("before").await.unwrap();
    let open = writer.reserve(1).await.unwrap();
    writer.append("behind").await.unwrap();
    (writer, open)
}

async fn tail_prints_what_is_persisted_and_names_the_live_writer_that_holds_the_rest_back<S: Kind>(
    site: Site<S>,
) {
    let _held = hold_an_id(&site).await;
    let tail = site.run("tail STORE log");
    assert_eq!(data_in(&tail.out), ["before"]);
    assert!(tail.code == Some(0) && tail.err.contains("dawdler"), "{tail:?}");
}

async fn a_reset_to_the_end_fails_and_names_the_live_writer_that_holds_it_back<S: Kind>(site: Site<S>) {
    let _held = hold_an_id(&site).await;
    site.run("cursor reset STORE log c --to end").fails_with("dawdler");
    assert_eq!(site.run("cursor list STORE log --json").ok(), "");
}
