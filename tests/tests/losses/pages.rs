//! A page that ends early says so, whatever commits meanwhile and however the server counts bytes.

use super::*;

/// Takes a place in the queue for the log's lock, and gives the lock up as soon as it has had it.
fn queue_for_the_log(url: String) {
    tokio::spawn(async move {
        connect(&url).await.unwrap().batch_execute("BEGIN; LOCK plimsoll.log; COMMIT").await.unwrap();
    });
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_commit_that_arrives_while_large_entries_are_read_pushes_none_off_the_page() {
    let server = PostgresServer::start();
    let reader = open(&server.url()).await.reader("log").await.unwrap();
    let quick = open(&server.url()).await.writer("log", "quick").await.unwrap();
    let slow = open(&server.url()).await.writer("log", "slow").await.unwrap();
    let since = reader.token();
    let first = quick.append(vec![b'x'; 600_000]).await.unwrap();
    let reserved = slow.reserve(1).await.unwrap();
    let second = quick.append(vec![b'y'; 600_000]).await.unwrap();
    let small = quick.append("z").await.unwrap();
    let until = reader.wait_for(small.token(), SOON).await.unwrap();

    // The lock's queue puts the commit after the read's first statement, and before any other.
    let are_waiting = |count: usize| {
        server.wait_until(&format!(
            "SELECT count(*) >= {count} FROM pg_locks WHERE relation = 'plimsoll.log'::regclass AND NOT granted"
        ));
    };
    let gate = connect(&server.url()).await.unwrap();
    gate.batch_execute("BEGIN; LOCK plimsoll.log").await.unwrap();
    let reading = tokio::spawn(async move { between(&reader, &since, &until).await });
    are_waiting(1);
    queue_for_the_log(server.url());
    are_waiting(2);
    let committing = tokio::spawn(reserved.append("late"));
    are_waiting(3);
    queue_for_the_log(server.url());
    are_waiting(4);
    gate.batch_execute("COMMIT").await.unwrap();

    committing.await.unwrap().unwrap();
    assert_eq!(reading.await.unwrap().unwrap(), [first, second, small].map(|receipt| receipt.id().get()));
}

/// Each letter in `texts` has another length in one of the encodings than in UTF-8.
#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_cursor_gets_every_row_and_event_whatever_the_encoding_of_the_database() {
    let (server, mut short) = (PostgresServer::start(), Vec::new());
    for (encoding, texts) in [("EUC_JP", &["日本語の本", "ōūāīē"][..]), ("LATIN1", &["àéîõü"])]
    {
        let name = encoding.to_lowercase();
        server.sql(&format!("CREATE DATABASE {name} OWNER app ENCODING '{encoding}' TEMPLATE template0"));
        let url = server.url_for("app", &name);
        let (db, client) = (open(&url).await, connect(&url).await.unwrap());
        let rooms = open_rooms(&db).await;
        let (room, chat) = (rooms.get_or_create("lobby").await.unwrap(), db.reader("chat").await.unwrap());
        for (number, text) in texts.iter().enumerate() {
            let table = format!("notes_{number}");
            let fill = format!(
                "CREATE TABLE {table} (id bigserial PRIMARY KEY, note text);
                 INSERT INTO {table} (note) SELECT repeat('{text}', 100) FROM generate_series(1, 2000)"
            );
            client.batch_execute(&fill).await.unwrap();
            db.adopt(&table, Table::new(&table, "id")).await.unwrap();
            let rows = drain(&db.reader(&table).await.unwrap().cursor("c").await.unwrap()).await.unwrap();
            if rows != Vec::from_iter(1..=2000) {
                short.push(format!("{} of 2000 rows of {text} in {encoding}", rows.len()));
            }

            let long = text.repeat(4000);
            let sent = futures_util::future::join_all((0..30).map(|_| say(&room, &long))).await;
            soon(chat.wait_beyond(sent.iter().max().unwrap().before())).await.unwrap();
            let cursor = chat.cursor("c").await.unwrap();
            let events = drain(&cursor).await.unwrap();
            if events.len() != sent.len() {
                short.push(format!("{} of 30 events of {text} in {encoding}", events.len()));
            }
            cursor.release().await.unwrap();
        }
    }
    assert!(short.is_empty(), "{short:?}");
}
