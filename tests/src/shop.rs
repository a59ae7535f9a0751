//! A shop on PostgreSQL, and the steps that stories about it share.
#![allow(missing_docs, reason = "the names say it")]

use std::fmt::Debug;
use std::time::Duration;

use plimsoll::store::Store;
use plimsoll::*;
use plimsoll_servers::{PATIENCE, PostgresServer, connect};
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, GenericClient, IsolationLevel};

pub const LEVELS: [IsolationLevel; 3] =
    [IsolationLevel::ReadCommitted, IsolationLevel::RepeatableRead, IsolationLevel::Serializable];

pub async fn open_with(url: &str, options: Options) -> Plimsoll<Postgres> {
    Plimsoll::with_options(Postgres::options().connect(url).await.unwrap(), options).unwrap()
}

pub async fn open(url: &str) -> Plimsoll<Postgres> {
    open_with(url, Options::default()).await
}

/// A node with these options would poll after ten minutes.
pub fn never_polling() -> Options {
    Options::default().lease(Duration::from_secs(3600)).poll_interval(Duration::from_secs(600))
}

/// A server whose table `orders` is the stream `orders`.
pub struct Shop {
    pub db: Plimsoll<Postgres>,
    pub server: PostgresServer,
}

impl Shop {
    pub async fn new() -> Self {
        let server = PostgresServer::start();
        server.psql("app", "CREATE TABLE orders (id bigserial PRIMARY KEY, item text)").unwrap();
        let db = open(&server.url()).await;
        db.adopt("orders", Table::new("orders", "id")).await.unwrap();
        Self { db, server }
    }

    pub async fn writer(&self, name: &str) -> Writer<Postgres> {
        open(&self.server.url()).await.writer("orders", name).await.unwrap()
    }

    pub async fn reader(&self) -> Reader<Postgres> {
        self.db.reader("orders").await.unwrap()
    }

    pub async fn client(&self) -> Client {
        connect(&self.server.url()).await.unwrap()
    }

    pub async fn status(&self) -> StreamStatus {
        self.db.status().await.unwrap().into_iter().find(|status| status.stream.as_str() == "orders").unwrap()
    }

    pub fn rows(&self) -> String {
        self.server.sql("SELECT string_agg(id::text, ' ' ORDER BY id) FROM orders")
    }
}

pub async fn insert(transaction: &impl GenericClient, id: Id) -> Result<u64, tokio_postgres::Error> {
    transaction
        .execute_typed(
            "INSERT INTO orders VALUES ($1, 'anchor')",
            &[(&id.get(), tokio_postgres::types::Type::INT8)],
        )
        .await
}

pub async fn insert_by(client: &impl GenericClient, ticket: &[i64]) -> Result<i64, tokio_postgres::Error> {
    let insert = "INSERT INTO orders VALUES (plimsoll.next_id($1), 'anchor') RETURNING id";
    Ok(client.query_typed_one(insert, &[(&ticket, tokio_postgres::types::Type::INT8_ARRAY)]).await?.get(0))
}

/// One order, in a transaction of its own.
pub async fn place(writer: &Writer<Postgres>, client: &mut Client) -> Receipt {
    let mut transaction = client.transaction().await.unwrap();
    let taken = writer.take(&mut transaction, 1).await.unwrap();
    insert(&transaction, taken.id()).await.unwrap();
    transaction.commit().await.unwrap();
    taken.settle().await.unwrap().unwrap()
}

pub async fn reaches(reader: &Reader<impl Store>, receipt: &Receipt) {
    reader.wait_until_persisted(receipt.token(), PATIENCE).await.unwrap();
}

/// Long enough for several polls.
pub async fn is_held_before(reader: &Reader<impl Store>, id: Id) -> bool {
    timeout(Duration::from_millis(700), reader.wait_beyond(id.before())).await.is_err()
}

/// The IDs of the next `count` entries.
pub async fn next(entries: &mut Entries, count: usize) -> Vec<i64> {
    timeout(PATIENCE, entries.take(count).map(|entry| entry.unwrap().id.get()).collect()).await.unwrap()
}

pub async fn eventually(mut is_true: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !is_true().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, wait).await.expect("it never came true");
}

/// An error and its causes, on one line.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[track_caller]
pub fn fails_with<T: Debug, E: std::error::Error + 'static>(result: Result<T, E>, cause: &str) {
    let text = with_causes(&result.unwrap_err());
    assert!(text.contains(cause), "{text}");
}
