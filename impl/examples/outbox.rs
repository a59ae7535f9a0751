//! Stores orders and their outbox rows in one transaction each, while a relay delivers the rows in order.
//!
//!     cargo run -p plimsoll --features sqlx --example outbox -- postgres://localhost/shop

use std::time::Duration;

use futures_util::future::try_join_all;
use plimsoll::{BoxError, Table};
use serde::Deserialize;

const TABLES: &str = "CREATE TABLE IF NOT EXISTS orders (id bigserial PRIMARY KEY, item text NOT NULL);
                      CREATE TABLE IF NOT EXISTS outbox (id bigserial PRIMARY KEY, order_id bigint NOT NULL)";

#[derive(Deserialize)]
struct OrderPlaced {
    order_id: i64,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("give a postgres:// URL")?;
    order_and_relay(&url, |order| println!("Order {order} is confirmed.")).await
}

pub(crate) async fn order_and_relay(url: &str, confirm: impl Fn(i64)) -> Result<(), BoxError> {
    let (pool, db) = (sqlx::PgPool::connect(url).await?, plimsoll::connect(url).await?);
    sqlx::raw_sql(TABLES).execute(&pool).await?;
    db.adopt("outbox", Table::new("outbox", "id")).await?;
    let writer = db.unique_writer("outbox", "shop").await?;

    let place_order = async |item: &str| {
        let mut transaction = pool.begin().await?;
        let insert = sqlx::query_scalar("INSERT INTO orders (item) VALUES ($1) RETURNING id");
        let order: i64 = insert.bind(item).fetch_one(&mut *transaction).await?;
        let taken = writer.take(&mut transaction, 1).await?;
        let insert = sqlx::query("INSERT INTO outbox VALUES ($1, $2)");
        insert.bind(taken.id().get()).bind(order).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok::<_, BoxError>(taken.settle().await?)
    };
    // A service would relay until its signal to shut down.
    let reader = writer.reader();
    let all_are_confirmed = async {
        try_join_all(["anchor", "rope", "sail", "oar"].map(place_order)).await?;
        Ok::<_, BoxError>(reader.wait_for_cursor("mailer", &reader.token(), Duration::from_secs(30)).await?)
    };
    let deliver = |entry: plimsoll::Entry| {
        std::future::ready(entry.json().map(|row: OrderPlaced| confirm(row.order_id)))
    };
    let relay = reader.relay("mailer").run_until(all_are_confirmed, deliver);
    relay.await??;
    Ok(writer.close().await?)
}
