//! A cursor moves only past what it gave, and a holder that has lost it stands by.

use nix::sys::signal::Signal;
use tokio::sync::mpsc::unbounded_channel;

use super::*;

on_both_stores!(
    a_batch_of_another_stream_cursor_or_store_is_refused_and_moves_nothing,
    a_new_cursor_on_a_trimmed_stream_is_refused,
    a_paused_holder_learns_that_it_has_lost_the_cursor_and_not_that_it_missed_entries,
    a_paused_relay_stands_by_and_takes_over_again,
    a_paused_tail_stands_by_and_takes_over_again,
);

/// A cursor before the three entries of a stream.
async fn before_three_entries<S: Kind>(db: &Plimsoll<S>, stream: &str) -> Cursor<S> {
    let writer = db.writer(stream, "a").await.unwrap();
    writer.append_all(["x", "y", "z"]).await.unwrap();
    writer.close().await.unwrap();
    db.reader(stream).await.unwrap().cursor("c").await.unwrap()
}

async fn a_batch_of_another_stream_cursor_or_store_is_refused_and_moves_nothing<S: Kind>(site: Site<S>) {
    let (db, elsewhere, mut taken) = (site.open().await, Site::<S>::new(), Vec::new());
    for owner in ["stream", "cursor", "store"] {
        let stream = format!("of-{owner}");
        let cursor = before_three_entries(&db, &stream).await;
        let other = match owner {
            "stream" => before_three_entries(&db, "other").await,
            "cursor" => db.reader(&stream).await.unwrap().cursor("other").await.unwrap(),
            _ => before_three_entries(&elsewhere.open().await, &stream).await,
        };
        let (own, foreign) = (cursor.next_batch().await.unwrap(), other.next_batch().await.unwrap());

        let result = S::acknowledge(&site.address, &cursor, foreign).await;
        let position = position_of(&db, &stream, "c").await;
        if matches!(result, Err(Error::Invalid(_))) && position == own.after {
            S::acknowledge(&site.address, &cursor, own).await.unwrap();
        } else {
            taken.push(format!("of another {owner}: {result:?}, and the cursor is at {position}"));
        }
    }
    assert!(taken.is_empty(), "{taken:#?}");
}

async fn a_new_cursor_on_a_trimmed_stream_is_refused<S: Kind>(site: Site<S>) {
    let writer = site.open().await.writer("log", "a").await.unwrap();
    let gone = writer.append("gone").await.unwrap().id();
    writer.append("kept").await.unwrap();
    writer.reader().trim(Trim::through(gone)).await.unwrap();

    let opened = writer.reader().cursor("projection").await;
    assert!(
        matches!(opened, Err(Error::Refused(Refusal::Trimmed { trimmed, .. })) if trimmed == gone.position()),
        "{opened:?}"
    );
}

/// Takes the cursor `c` over from a paused holder, delivers a new entry, and trims it. Then it has the holder resume,
/// and read before it can renew.
async fn take_over_and_trim<S: Kind>(site: &Site<S>, writer: &Writer<S>, resume: impl FnOnce()) -> Cursor<S> {
    let standby = soon(writer.reader().cursor("c")).await.unwrap();
    let meanwhile = writer.append("meanwhile").await.unwrap();
    assert_eq!(drain(&standby).await.unwrap(), [meanwhile.id().get()]);
    assert_eq!(writer.reader().trim(Trim::ALL).await.unwrap().through, Some(meanwhile.id()));

    let _delay = S::delay_renewals(&site.address).await;
    resume();
    sleep(MOMENT).await;
    standby
}

async fn a_paused_holder_learns_that_it_has_lost_the_cursor_and_not_that_it_missed_entries<S: Kind>(
    site: Site<S>,
) {
    let (writer, process) = (site.open().await.writer("log", "a").await.unwrap(), Pausable::new());
    let reader = process.reader::<S>(&site.address, lease_of(1)).await;
    let cursor = process.spawn(async move { reader.cursor("c").await }).await.unwrap().unwrap();
    let mut entries = cursor.subscribe();
    let by_entry = process.spawn(async move { entries.next().await.unwrap().map(drop) });
    let by_batch = process.spawn(async move { cursor.next_batch().await.map(drop) });
    sleep(MOMENT / 5).await;

    let pause = process.pause().await;
    let _standby = take_over_and_trim(&site, &writer, || drop(pause)).await;
    let results = [soon(by_entry).await.unwrap(), soon(by_batch).await.unwrap()];
    assert!(results.iter().all(|result| matches!(result, Err(Error::CursorLost(_)))), "{results:?}");
}

async fn a_paused_relay_stands_by_and_takes_over_again<S: Kind>(site: Site<S>) {
    let (writer, process) = (site.open().await.writer("log", "a").await.unwrap(), Pausable::new());
    let (reader, (deliver, mut delivered)) =
        (process.reader::<S>(&site.address, lease_of(1)).await, unbounded_channel());
    let relay = process.spawn(reader.relay("c").run(move |entry| std::future::ready(deliver.send(entry.id))));
    let first = writer.append("first").await.unwrap();
    writer.reader().wait_for_cursor("c", first.token(), SOON).await.unwrap();
    assert_eq!(delivered.recv().await, Some(first.id()));
    sleep(MOMENT / 5).await;

    let pause = process.pause().await;
    let standby = take_over_and_trim(&site, &writer, || drop(pause)).await;
    assert!(!relay.is_finished(), "{:?}", relay.await);
    standby.release().await.unwrap();
    let again = writer.append("again").await.unwrap();
    assert_eq!(soon(delivered.recv()).await, Some(again.id()));
}

async fn a_paused_tail_stands_by_and_takes_over_again<S: Kind>(site: Site<S>) {
    let writer = site.open().await.writer("log", "a").await.unwrap();
    let mut tail = site.start("tail STORE log --cursor c --follow --lease 1s");
    let first = writer.append("first").await.unwrap();
    writer.reader().wait_for_cursor("c", first.token(), SOON).await.unwrap();

    match site.server {
        Some(_) => tail.pause(),
        None => tail.pause_between_writes(site.address.as_ref()),
    }
    let standby = take_over_and_trim(&site, &writer, || tail.signal(Signal::SIGCONT)).await;
    assert_eq!(tail.child.try_wait().unwrap(), None, "it has ended instead of standing by");
    standby.release().await.unwrap();
    writer.append("again").await.unwrap();
    tail.until(|line| line.ends_with("again"));
    assert_eq!(data_in(&tail.printed.join("\n")), ["first", "again"]);
}
