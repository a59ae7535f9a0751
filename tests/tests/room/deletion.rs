use plimsoll_servers::connect;
use tokio_postgres::IsolationLevel;

use super::*;

on_both_stores!(a_room_is_gone_at_once_and_any_process_clears_all_its_rows, a_table_must_be_fit_to_clear);

const ODD_TABLE: &str = r#""un""read plimsoll.@ $1""#;

async fn with_unread(site: &Site) -> Rooms {
    let rooms = site.process("").await;
    let (kind, name) = match site {
        Site::Sqlite(_) => ("WITHOUT ROWID", r#"un"read plimsoll_@ $1"#),
        Site::Postgres(_) => ("PARTITION BY HASH (number)", ODD_TABLE),
    };
    site.sql(&format!("CREATE TABLE {ODD_TABLE} (room text, number int, PRIMARY KEY (room, number)) {kind}"));
    for part in (0..2).filter(|_| matches!(site, Site::Postgres(_))) {
        site.sql(&format!(
            "CREATE TABLE part{part} PARTITION OF {ODD_TABLE} FOR VALUES WITH (MODULUS 2, REMAINDER {part})"
        ));
    }
    for _ in 0..2 {
        rooms.register_table(name, "room").await.unwrap();
    }
    rooms
}

async fn a_room_is_gone_at_once_and_any_process_clears_all_its_rows(site: Site) {
    let rooms = with_unread(&site).await;
    let (doomed, spared) =
        (rooms.get_or_create("doomed").await.unwrap(), rooms.get_or_create("spared").await.unwrap());
    let fork = vec![
        remote("root", Some("a"), &[]),
        remote("left", Some("b"), &["root"]),
        remote("right", Some("c"), &["root"]),
    ];
    doomed.receive(fork).await.unwrap();
    send_all(&doomed, (0..1500).map(|number| set(number, ""))).await;
    let kept = spared.send(say("still here")).await.unwrap();
    site.sql(&format!(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
         INSERT INTO {ODD_TABLE} SELECT CASE WHEN i % 3 = 0 THEN 'spared' ELSE 'doomed' END, i FROM n"
    ));
    let tables = [
        "rooms",
        "room_events",
        "room_groups",
        "room_state",
        "room_auth",
        "room_resolutions",
        "room_tombstones",
    ];
    let counts = || tables.map(|table| site.count(&format!("plimsoll.{table}")));
    let before = counts();
    assert_eq!(before[5], 1);

    let (deleter, (stop, mut stopped)) = (site.process("").await, tokio::sync::mpsc::unbounded_channel());
    let stop_midway = |progress: Progress| _ = (progress.done > 0).then(|| stop.send(()));
    tokio::select! { _ = deleter.delete("doomed", stop_midway) => panic!(), _ = stopped.recv() => {} }
    assert!((2..before[1]).contains(&counts()[1]));
    let refusals = [
        doomed.send(say("late")).await.err(),
        doomed.receive(vec![remote("late", None, &["root"])]).await.err(),
        doomed.state().await.err(),
        doomed.history(None, 9).await.err(),
        doomed.purge(Trim::through(kept.id), |_| {}).await.err(),
        doomed.set_retention(None).await.err(),
        rooms.get("doomed").await.err(),
    ];
    assert!(refusals.iter().all(|refusal| matches!(refusal, Some(Error::NoSuchRoom(_)))), "{refusals:?}");
    assert!(matches!(rooms.get_or_create("doomed").await, Err(Error::BeingDeleted(_))));
    assert_eq!(rooms.subscribe(Position::BEGINNING).next().await.unwrap().unwrap().id, kept.id);
    assert!(rooms.list().await.unwrap()[0].deleted_rows > Some(0));

    let _also_sweeping = site.process("upkeep_seconds=1").await;
    let deleted = rooms.delete("doomed", |_| {}).await.unwrap();
    assert!((1..=before[1..].iter().sum::<u64>() - 1 + 2000).contains(&deleted));
    assert_eq!((counts(), site.count(ODD_TABLE)), ([1, 1, 0, 0, 0, 0, 0], 1000));

    let anew = rooms.get_or_create("doomed").await.unwrap();
    assert!(anew.state().await.unwrap().is_empty() && doomed.send(say("to the old one")).await.is_err());
    assert!(matches!(rooms.delete("never was", |_| {}).await, Err(Error::NoSuchRoom(_))));
}

async fn a_table_must_be_fit_to_clear(site: Site) {
    let rooms = site.process("").await;
    site.sql("CREATE TABLE stats (room text, count int)");
    for (table, column) in [("stats", "room"), ("stats", "nothing"), ("missing", "room")] {
        assert!(
            matches!(rooms.register_table(table, column).await, Err(Error::Unsuitable(_))),
            "{table}.{column}"
        );
    }
    site.sql("CREATE INDEX by_room ON stats (room)");
    rooms.register_table("stats", "room").await.unwrap();
    site.sql("ALTER TABLE stats RENAME TO figures");

    let room = rooms.get_or_create("lobby").await.unwrap();
    assert!(rooms.delete("lobby", |_| {}).await.unwrap_err().to_string().contains("unregister"));
    room.send(say("not buried")).await.unwrap();
    assert!(
        rooms
            .unregister_table(if matches!(site, Site::Sqlite(_)) { "stats" } else { "public.stats" })
            .await
            .unwrap()
    );
    assert_eq!(rooms.delete("lobby", |_| {}).await.unwrap(), 1);
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_tombstone_waits_for_a_guarded_job_and_keeps_out_later_ones() {
    let site = Site::Postgres(PostgresServer::start());
    let Site::Postgres(server) = &site else { unreachable!() };
    let (rooms, url) = (with_unread(&site).await, server.url());
    let (mut one, mut other) = (connect(&url).await.unwrap(), connect(&url).await.unwrap());
    let (room, insert) =
        (rooms.get_or_create("lobby").await.unwrap(), format!("INSERT INTO {ODD_TABLE} VALUES ('lobby', 1)"));

    let mut old_snapshot =
        other.build_transaction().isolation_level(IsolationLevel::RepeatableRead).start().await.unwrap();
    old_snapshot.batch_execute("SELECT 1").await.unwrap();
    let mut job = one.transaction().await.unwrap();
    room.guard(&mut job).await.unwrap();
    let finish_job = async {
        sleep(Duration::from_millis(700)).await;
        room.send(say("the room is still there")).await.unwrap();
        job.batch_execute(&insert).await.unwrap();
        job.commit().await.unwrap();
    };
    assert_eq!(tokio::join!(rooms.delete("lobby", |_| {}), finish_job).0.unwrap(), 2);

    assert!(matches!(room.guard(&mut old_snapshot).await, Err(Error::Conflict(_))));
    let mut late = one.transaction().await.unwrap();
    assert!(matches!(room.guard(&mut late).await, Err(Error::NoSuchRoom(name)) if name.as_str() == "lobby"));
    assert!(late.batch_execute(&insert).await.is_err());
    drop(late);

    let (room, mut stuck) = (rooms.get_or_create("lobby").await.unwrap(), one.transaction().await.unwrap());
    room.guard(&mut stuck).await.unwrap();
    stuck.batch_execute(&insert).await.unwrap();
    timeout(PATIENCE, rooms.delete("lobby", |_| {})).await.unwrap().unwrap();
    assert!(stuck.commit().await.is_err() && site.count(ODD_TABLE) == 0);
}

#[tokio::test]
async fn on_sqlite_a_guard_refuses_a_room_that_has_gone() {
    let folder = tempfile::tempdir().unwrap();
    let db = plimsoll::open(folder.path().join("db")).await.unwrap();
    let rooms = Rooms::open(&db, "chat", quiet("")).await.unwrap();
    let (room, mut connection) = (
        rooms.get_or_create("lobby").await.unwrap(),
        plimsoll::rusqlite::Connection::open(folder.path().join("db")).unwrap(),
    );
    assert!(matches!(room.guard_sqlite(&connection), Err(Error::Invalid(_))));
    room.guard_sqlite(&connection.transaction().unwrap()).unwrap();
    rooms.delete("lobby", |_| {}).await.unwrap();
    assert!(matches!(room.guard_sqlite(&connection.transaction().unwrap()), Err(Error::NoSuchRoom(_))));
}
