//! A ticket is settled as `take` is: once, and by what became of its transaction.

use tokio_postgres::Client;

use super::*;

/// One order, in a statement of its own.
pub async fn place_by_ticket(writer: &Writer<Postgres>, client: &Client) -> Result<Receipt, BoxError> {
    let ticket = writer.ticket().await?;
    let id = insert_by(client, ticket.value()).await?;
    Ok(ticket.gave(id)?.settle().await?.ok_or("the row was reported as aborted")?)
}

/// Has the writer forget its old writes now. Twice, since a renewal may have been on its way.
async fn sweep(shop: &Shop, writer: &Writer<Postgres>, client: &Client) {
    for _ in 0..2 {
        shop.server.sql("UPDATE plimsoll.writers SET swept = '2000-01-01'");
        eventually(async || {
            place_by_ticket(writer, client).await.unwrap();
            writer.reader().refresh().await.unwrap();
            shop.server.sql("SELECT bool_and(swept > '2001-01-01') FROM plimsoll.writers") == "t"
        })
        .await;
    }
}

/// Sends a settled ticket's value again, from transactions that began before it was given out.
async fn assert_that_late_statements_are_refused(is_committed: bool) {
    let shop = Shop::new().await;
    let writer = open_with(&shop.server.url(), lease_of(3)).await.writer("orders", "a").await.unwrap();
    let (client, mut accepted) = (shop.client().await, Vec::new());
    for is_swept in [false, true] {
        place_by_ticket(&writer, &client).await.unwrap();
        let mut clients = [shop.client().await, shop.client().await, shop.client().await];
        let mut late = Vec::new();
        for (client, level) in clients.iter_mut().zip(LEVELS) {
            let transaction = client.build_transaction().isolation_level(level).start().await.unwrap();
            transaction.batch_execute("SELECT 1").await.unwrap();
            late.push((level, transaction));
        }

        let ticket = writer.ticket().await.unwrap();
        let value = ticket.value().to_vec();
        if is_committed {
            let id = insert_by(&client, &value).await.unwrap();
            ticket.gave(id).unwrap().settle().await.unwrap().unwrap();
        } else {
            drop(ticket);
        }
        // Readers cross this gap only once the ticket is settled.
        shop.server.sql("SELECT nextval('orders_id_seq')");
        reaches(writer.reader(), &place_by_ticket(&writer, &client).await.unwrap()).await;
        if is_swept {
            sweep(&shop, &writer, &client).await;
        }

        for (level, transaction) in late {
            if insert_by(&transaction, &value).await.is_ok() {
                accepted.push(format!("{level:?}, swept: {is_swept}"));
            }
            transaction.rollback().await.unwrap();
        }
    }
    assert!(accepted.is_empty(), "a late statement took an ID at {accepted:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_late_statement_with_a_committed_ticket_is_refused() {
    assert_that_late_statements_are_refused(true).await;
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_late_statement_with_a_dropped_ticket_is_refused() {
    assert_that_late_statements_are_refused(false).await;
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_row_that_is_deleted_before_its_ticket_is_settled_has_still_committed() {
    let shop = Shop::new().await;
    let (writer, client) = (shop.writer("a").await, shop.client().await);
    place_by_ticket(&writer, &client).await.unwrap();
    let ticket = writer.ticket().await.unwrap();
    let id = insert_by(&client, ticket.value()).await.unwrap();
    let taken = ticket.gave(id).unwrap();
    client.batch_execute("DELETE FROM orders").await.unwrap();
    assert_eq!(taken.settle().await.unwrap().map(|receipt| receipt.id().get()), Some(id));
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn tickets_need_no_sequence_that_every_role_may_set() {
    let shop = Shop::new().await;
    let open_to_all = "SELECT string_agg(relname, ' ') FROM pg_class
                       WHERE relnamespace = 'plimsoll'::regnamespace
                         AND (relname = 'gate' OR CASE relkind WHEN 'S' THEN has_sequence_privilege('public', oid, 'UPDATE') END)";
    assert_eq!(shop.server.sql(open_to_all), "");
}
