//! IDs that the user's own INSERT takes.

use plimsoll_servers::{Cut, Proxy};
use tokio_postgres::error::SqlState;

use super::*;

async fn place_by_ticket(writer: &Writer<Postgres>, client: &Client) -> Receipt {
    let ticket = writer.ticket().await.unwrap();
    let id = insert_by(client, ticket.value()).await.unwrap();
    ticket.gave(id).unwrap().settle().await.unwrap().unwrap()
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_ticket_holds_the_stream_until_its_transaction_ends() {
    let shop = Shop::new().await;
    let (writer, reader, mut client) = (shop.writer("a").await, shop.reader().await, shop.client().await);
    for (level, commits) in LEVELS.into_iter().zip([true, false, true]) {
        place_by_ticket(&writer, &client).await;
        let transaction = client.build_transaction().isolation_level(level).start().await.unwrap();
        let ticket = writer.ticket().await.unwrap();
        let id = insert_by(&transaction, ticket.value()).await.unwrap();
        let (taken, later) = (ticket.gave(id).unwrap(), place_by_ticket(&writer, &shop.client().await).await);
        assert!(is_held_before(&reader, taken.id()).await);
        assert_eq!(shop.status().await.blocker.unwrap().id, taken.id());

        if commits { transaction.commit().await } else { transaction.rollback().await }.unwrap();
        assert_eq!(taken.settle().await.unwrap().is_some(), commits);
        reaches(&reader, &later).await;
    }
    assert_eq!(shop.rows(), "1 2 3 4 6 7 8 9");
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_ticket_is_fenced_before_and_after_its_statement_at_every_isolation_level() {
    let shop = Shop::new().await;
    let writer = shop.writer("a").await;
    for level in LEVELS {
        let (mut early, mut late) = (shop.client().await, shop.client().await);
        writer.reader().refresh().await.unwrap();
        place_by_ticket(&writer, &early).await;
        let (used, unused) = (writer.ticket().await.unwrap(), writer.ticket().await.unwrap());
        let open = early.build_transaction().isolation_level(level).start().await.unwrap();
        insert_by(&open, used.value()).await.unwrap();
        let old_snapshot = late.build_transaction().isolation_level(level).start().await.unwrap();
        old_snapshot.batch_execute("SELECT FROM orders").await.unwrap();

        shop.db.evict("orders", "a").await.unwrap();
        assert!(open.commit().await.is_err(), "{level:?}");
        let refusal = insert_by(&old_snapshot, unused.value()).await.unwrap_err();
        assert_eq!(refusal.code(), Some(&SqlState::T_R_SERIALIZATION_FAILURE), "{level:?}");
    }
    assert_eq!(shop.rows(), "1 3 5");
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_statement_that_comes_after_its_ticket_was_given_up_is_refused_even_once_the_mark_is_swept() {
    let shop = Shop::new().await;
    let (writer, mut client) = (shop.writer("a").await, shop.client().await);
    for level in LEVELS {
        place_by_ticket(&writer, &client).await;
        let transaction = client.build_transaction().isolation_level(level).start().await.unwrap();
        transaction.batch_execute("SELECT FROM orders").await.unwrap();
        let on_its_way = writer.ticket().await.unwrap().value().to_vec();
        reaches(writer.reader(), &place_by_ticket(&writer, &shop.client().await).await).await;
        let marks = "SELECT count(*) FROM plimsoll.writes WHERE ids IS NULL";
        eventually(async || {
            shop.server.sql(marks) != "0" || writer.positions().min == writer.positions().max
        })
        .await;
        insert_by(&shop.client().await, &on_its_way).await.unwrap_err();

        shop.server.sql("UPDATE plimsoll.writers SET swept = '2000-01-01'");
        eventually(async || shop.server.sql(marks) == "0").await;
        insert_by(&transaction, &on_its_way).await.unwrap_err();
    }
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_row_whose_answer_was_lost_is_still_delivered() {
    let shop = Shop::new().await;
    let (writer, proxy) = (shop.writer("a").await, Proxy::to(shop.server.port));
    let client = connect(&proxy.url()).await.unwrap();
    place_by_ticket(&writer, &client).await;
    proxy.arm("next_id", Cut::After);
    insert_by(&client, writer.ticket().await.unwrap().value()).await.unwrap_err();
    assert_eq!(next(&mut shop.reader().await.subscribe(Position::BEGINNING), 2).await, [1, 2]);
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn an_id_that_a_crash_hands_out_again_gives_no_false_receipt() {
    let mut shop = Shop::new().await;
    let (writer, mut client) = (shop.writer("a").await, shop.client().await);
    place_by_ticket(&writer, &client).await;
    let (transaction, ticket) = (client.transaction().await.unwrap(), writer.ticket().await.unwrap());
    let id = insert_by(&transaction, ticket.value()).await.unwrap();
    let lost = ticket.gave(id).unwrap();
    shop.server.crash();
    shop.server.resume();
    // Whether the sequence goes back depends on what had reached the disk, so the other row is put there by force.
    shop.server.sql(&format!(
        "SET session_replication_role = replica; INSERT INTO orders VALUES ({id}, 'of another write')"
    ));
    eventually(async || writer.reader().refresh().await.is_ok()).await;
    assert_eq!(lost.settle().await.unwrap(), None);
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_ticket_refuses_what_take_refuses() {
    let shop = Shop::new().await;
    shop.server.psql("app", "CREATE TABLE audit (id bigserial PRIMARY KEY)").unwrap();
    shop.db.adopt("audit", Table::new("audit", "id")).await.unwrap();
    let (writer, mut client) = (shop.writer("a").await, shop.client().await);
    fails_with(shop.db.writer("log", "a").await.unwrap().ticket().await, "has no table");
    place_by_ticket(&writer, &client).await;
    fails_with(writer.ticket().await.unwrap().gave(1), "cannot have given ID 1");

    for (misuse, cause) in [
        ("SET synchronous_commit = off; INSERT INTO orders VALUES (plimsoll.next_id('@'))", "not durable"),
        ("INSERT INTO audit VALUES (plimsoll.next_id('@'))", "did not take the row's ID"),
        (
            "SAVEPOINT s; SELECT plimsoll.next_id('@'); ROLLBACK TO s; INSERT INTO orders VALUES (currval('orders_id_seq'))",
            "did not take",
        ),
    ] {
        let (transaction, ticket) = (client.transaction().await.unwrap(), writer.ticket().await.unwrap());
        let value = format!("{:?}", ticket.value()).replace('[', "{").replace(']', "}");
        fails_with(transaction.batch_execute(&misuse.replace('@', &value)).await, cause);
    }
    client.batch_execute("ALTER SEQUENCE orders_id_seq CYCLE").await.unwrap();
    eventually(async || {
        let ticket = writer.ticket().await.unwrap();
        let inserted = insert_by(&client, ticket.value()).await;
        inserted.map(|id| ticket.gave(id)).is_err_and(|error| format!("{error:?}").contains("NO CYCLE"))
    })
    .await;
}
