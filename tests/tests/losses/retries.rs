//! A retry adds nothing, and an error says truly whether one can help.

use super::*;

on_both_stores!(
    a_retried_append_adds_nothing_after_its_entry_was_trimmed,
    a_retried_send_adds_nothing_after_its_event_was_purged,
);

async fn a_retried_append_adds_nothing_after_its_entry_was_trimmed<S: Kind>(site: Site<S>) {
    let (writer, keys) =
        (site.open().await.writer("log", "a").await.unwrap(), Keys::default().idempotency("k"));
    let first = writer.append_keyed(keys, ["paid"]).await.unwrap();
    assert_eq!(writer.reader().trim(Trim::ALL).await.unwrap().entries, 1);

    let successor = site.open().await.writer("log", "b").await.unwrap();
    let retry = successor.append_keyed(keys, ["paid"]).await.unwrap();
    assert_eq!((retry.id(), retry.is_repeat()), (first.id(), true));
    let later = successor.append("later").await.unwrap();
    assert_eq!(next(&mut writer.reader().subscribe(first.id().position()), 1).await, [later.id().get()]);
}

async fn a_retried_send_adds_nothing_after_its_event_was_purged<S: Kind>(site: Site<S>) {
    let lobby = async || open_rooms(&site.open().await).await.get_or_create("lobby").await.unwrap();
    let (room, draft) = (lobby().await, || Draft::message("ada", "text", "paid").transaction("phone-1"));
    let first = room.send(draft()).await.unwrap();
    let last = say(&room, "later").await;
    assert_eq!(room.purge(Trim::ALL, |_| {}).await.unwrap().events, 1);

    for room in [lobby().await, room] {
        let retry = room.send(draft()).await.unwrap();
        assert_eq!((retry.id, &retry.event_id, retry.is_repeat), (first.id, &first.event_id, true));
        assert_eq!(
            Vec::from_iter(room.history(None, 10).await.unwrap().iter().map(|record| record.id)),
            [last]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_refused_login_is_not_worth_retrying() {
    let mut server = PostgresServer::start();
    server.sql("ALTER ROLE app PASSWORD 'right'");
    server.write("pg_hba.conf", "host all app 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n");
    server.restart_with("");
    plimsoll::connect(&server.url_for("app:right", "shop")).await.unwrap();

    let mut passing = Vec::new();
    for (role, database) in [("app:wrong", "shop"), ("nobody", "shop"), ("app:right", "nowhere")] {
        let error = plimsoll::connect(&server.url_for(role, database)).await.unwrap_err();
        if !error.is_lasting() {
            passing.push(with_causes(&error));
        }
    }
    assert!(passing.is_empty(), "these count as worth retrying: {passing:#?}");
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_server_that_is_down_or_starting_is_worth_retrying() {
    let mut server = PostgresServer::start();
    server.stop();
    let down = plimsoll::connect(&server.url()).await.unwrap_err();
    assert!(!down.is_lasting(), "{down:?}");
    server.resume_without_end();
    let starting = plimsoll::connect(&server.url()).await.unwrap_err();
    assert!(
        !starting.is_lasting() && with_causes(&starting).contains("the database system is"),
        "{starting:?}"
    );
}
