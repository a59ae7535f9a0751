//! Whatever takes events that a consumer has not read, the consumer learns of it, and loses no others.

use futures_util::Stream;
use tokio::runtime::Handle;

use super::*;

on_both_stores!(
    a_cursor_learns_of_a_forced_purge,
    a_cursor_learns_of_the_deletion_of_a_room,
    subscriptions_learn_of_a_forced_purge_once_and_go_on,
    subscriptions_learn_of_the_deletion_of_a_room_once_and_go_on,
    a_reader_that_resumes_from_a_position_learns_once_of_what_went_meanwhile,
    a_cursor_that_has_read_what_goes_is_not_troubled,
    a_purge_stops_for_a_cursor_that_appears_while_it_runs,
    a_purge_stops_for_a_cursor_that_is_reset_while_it_runs,
);

#[derive(Clone, Copy)]
enum Removal {
    ForcedPurge,
    Deletion,
}

/// Two rooms on one stream.
struct Chat<S> {
    db: Plimsoll<S>,
    reader: Reader<S>,
    rooms: Rooms,
    doomed: Room,
    other: Room,
}

impl<S: Kind> Chat<S> {
    async fn on(site: &Site<S>) -> Self {
        let db = site.open().await;
        let (rooms, reader) = (open_rooms(&db).await, db.reader("chat").await.unwrap());
        let (doomed, other) =
            (rooms.get_or_create("doomed").await.unwrap(), rooms.get_or_create("other").await.unwrap());
        Self { db, reader, rooms, doomed, other }
    }

    /// The rooms take turns, three times. Returns the IDs in order.
    async fn talk(&self) -> [i64; 6] {
        let mut said = Vec::new();
        for room in [&self.doomed, &self.other].repeat(3) {
            said.push(say(room, "hello").await);
        }
        soon(self.reader.wait_beyond(said[5].before())).await.unwrap();
        std::array::from_fn(|place| said[place].get())
    }

    /// Returns what is left of a `talk`. A purge spares a room's last event.
    async fn remove(&self, removal: Removal, said: [i64; 6]) -> Vec<i64> {
        match removal {
            Removal::ForcedPurge => {
                assert_eq!(self.doomed.purge(Trim::ALL.force(), |_| {}).await.unwrap().events, 2);
                vec![said[1], said[3], said[4], said[5]]
            }
            Removal::Deletion => {
                self.rooms.delete("doomed", |_| {}).await.unwrap();
                vec![said[1], said[3], said[5]]
            }
        }
    }

    /// Opens the cursor, and reads all that it has.
    async fn consume(&self, name: &str) -> Result<Vec<i64>> {
        let cursor = self.reader.cursor(name).await?;
        let read = drain(&cursor).await;
        cursor.release().await.and(read)
    }
}

async fn a_cursor_learns_of_a_forced_purge<S: Kind>(site: Site<S>) {
    assert_that_cursors_learn_of(Removal::ForcedPurge, Chat::on(&site).await).await;
}

async fn a_cursor_learns_of_the_deletion_of_a_room<S: Kind>(site: Site<S>) {
    assert_that_cursors_learn_of(Removal::Deletion, Chat::on(&site).await).await;
}

async fn assert_that_cursors_learn_of<S: Kind>(removal: Removal, chat: Chat<S>) {
    chat.consume("away").await.unwrap();
    let held = chat.reader.cursor("held").await.unwrap();
    let left = chat.remove(removal, chat.talk().await).await;

    for (name, read) in [("away", chat.consume("away").await), ("held", drain(&held).await)] {
        let Err(Error::Refused(Refusal::Trimmed { trimmed, .. })) = read else {
            panic!("cursor {name} was told nothing: {read:?}")
        };
        chat.db.reset_cursor("chat", name, Some(trimmed)).await.unwrap();
        assert_eq!(chat.consume(name).await.unwrap(), left, "cursor {name}, after a reset to {trimmed}");
    }
}

async fn subscriptions_learn_of_a_forced_purge_once_and_go_on<S: Kind>(site: Site<S>) {
    assert_that_subscriptions_learn_of(Removal::ForcedPurge, Chat::on(&site).await).await;
}

async fn subscriptions_learn_of_the_deletion_of_a_room_once_and_go_on<S: Kind>(site: Site<S>) {
    assert_that_subscriptions_learn_of(Removal::Deletion, Chat::on(&site).await).await;
}

async fn assert_that_subscriptions_learn_of<S: Kind>(removal: Removal, chat: Chat<S>) {
    let mut entries = chat.reader.subscribe(Position::BEGINNING).map(|entry| Ok(entry?.id.get()));
    let mut records = chat.rooms.subscribe(Position::BEGINNING).map(|record| Ok(record?.id.get()));
    let first = say(&chat.other, "hello").await.get();
    let both = (follow(&mut entries, first).await, follow(&mut records, first).await);
    assert_eq!(both, ((vec![first], 0), (vec![first], 0)));

    let said = chat.talk().await;
    let left = chat.remove(removal, said).await;
    let both = (follow(&mut entries, said[5]).await, follow(&mut records, said[5]).await);
    assert_eq!(both, ((left.clone(), 1), (left, 1)));
}

/// The IDs as far as `last`, and how often it was told of a loss. It gives up at the second time.
async fn follow(events: &mut (impl Stream<Item = Result<i64>> + Unpin), last: i64) -> (Vec<i64>, usize) {
    let (mut read, mut losses) = (Vec::new(), 0);
    while read.last() != Some(&last) && losses < 2 {
        match soon(events.next()).await.unwrap() {
            Err(Error::Refused(Refusal::Trimmed { .. })) => losses += 1,
            event => read.push(event.unwrap()),
        }
    }
    (read, losses)
}

async fn a_cursor_that_has_read_what_goes_is_not_troubled<S: Kind>(site: Site<S>) {
    let chat = Chat::on(&site).await;
    let said = chat.talk().await;
    let cursor = chat.reader.cursor("c").await.unwrap();
    cursor.ack(Position::new(said[4])).await.unwrap();
    chat.remove(Removal::ForcedPurge, said).await;
    assert_eq!(ids(&cursor.next_batch().await.unwrap().entries), [said[5]]);
    chat.remove(Removal::Deletion, said).await;
    cursor.release().await.unwrap();
    assert_eq!(chat.consume("c").await.unwrap(), [said[5]]);
}

async fn a_purge_stops_for_a_cursor_that_appears_while_it_runs<S: Kind>(site: Site<S>) {
    let chat = Chat::on(&site).await;
    let said = chat.talk().await;
    let appear = async { chat.reader.cursor("c").await.unwrap().release().await.unwrap() };
    assert_that_a_purge_stops_for(appear, &chat, said).await;
}

async fn a_purge_stops_for_a_cursor_that_is_reset_while_it_runs<S: Kind>(site: Site<S>) {
    let chat = Chat::on(&site).await;
    let said = chat.talk().await;
    assert_eq!(chat.consume("c").await.unwrap(), said);
    let reset = async { _ = chat.db.reset_cursor("chat", "c", None).await.unwrap() };
    assert_that_a_purge_stops_for(reset, &chat, said).await;
}

/// `step` puts the cursor `c` at the beginning, when the purge first reports progress.
async fn assert_that_a_purge_stops_for<S: Kind>(
    step: impl Future<Output = ()> + Send,
    chat: &Chat<S>,
    said: [i64; 6],
) {
    let mut step = Some(step);
    let purge = chat.doomed.purge(Trim::ALL, |_| {
        if let Some(step) = step.take() {
            tokio::task::block_in_place(|| Handle::current().block_on(step));
        }
    });
    let purged = purge.await.unwrap();
    assert_eq!(chat.consume("c").await.unwrap(), said);
    assert_eq!((purged.events, purged.stopped_by), (0, Some("c".parse().unwrap())));
}

async fn a_reader_that_resumes_from_a_position_learns_once_of_what_went_meanwhile<S: Kind>(site: Site<S>) {
    let chat = Chat::on(&site).await;
    let said = chat.talk().await;
    let (kept, left) = (Position::new(said[1]), chat.remove(Removal::ForcedPurge, said).await);
    let is_told =
        |error| matches!(error, Error::Refused(Refusal::Trimmed { trimmed, .. }) if trimmed == kept);

    assert!(is_told(chat.reader.subscribe(kept).next().await.unwrap().unwrap_err()));
    assert_eq!(next(&mut chat.reader.subscribe(kept), 3).await, left[1..]);
    assert!(is_told(chat.rooms.subscribe(kept).next().await.unwrap().unwrap_err()));
    assert_eq!(chat.rooms.subscribe(kept).next().await.unwrap().unwrap().id.get(), left[1]);
    let other_node = chat.db.reader("chat").await.unwrap();
    other_node.end(SOON).await.unwrap();
    assert!(is_told(other_node.read(kept).await.unwrap_err()));
    assert_eq!(ids(&other_node.read(kept).await.unwrap().entries), left[1..]);

    // A consumer whose cursor was reset has been told.
    chat.db.reset_cursor("chat", "index", Some(kept)).await.unwrap();
    assert_eq!(open_rooms(&chat.db).await.subscribe(kept).next().await.unwrap().unwrap().id.get(), left[1]);
    let tail = site.run(&format!("tail STORE chat --after {kept}"));
    assert!(
        tail.code == Some(0) && tail.out.lines().count() == 3 && tail.err.contains("were purged"),
        "{tail:?}"
    );
}
