//! The library and the command on real servers. Each test has a PostgreSQL of its own, and uses it as an
//! ordinary role. A second `open` stands for another process.
#![cfg(unix)]

mod adoption;
mod buses;
mod cursor_ahead;
mod fence;
mod history;
mod own_tables;
mod refusals;
mod service;
mod setup;
mod stalls;
mod tickets;

use std::fmt::Debug;
use std::time::Duration;

use plimsoll::*;
use plimsoll_servers::{PATIENCE, PostgresServer, connect};
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, GenericClient, IsolationLevel};

const LEVELS: [IsolationLevel; 3] =
    [IsolationLevel::ReadCommitted, IsolationLevel::RepeatableRead, IsolationLevel::Serializable];

async fn open_with(url: &str, options: Options) -> Plimsoll<Postgres> {
    Plimsoll::with_options(Postgres::options().connect(url).await.unwrap(), options).unwrap()
}

async fn open(url: &str) -> Plimsoll<Postgres> {
    open_with(url, Options::default()).await
}

/// A node with these options would poll after ten minutes.
fn never_polling() -> Options {
    Options::default().lease(Duration::from_secs(3600)).poll_interval(Duration::from_secs(600))
}

/// A server whose table `orders` is the stream `orders`.
struct Shop {
    db: Plimsoll<Postgres>,
    server: PostgresServer,
}

impl Shop {
    async fn new() -> Self {
        let server = PostgresServer::start();
        server.psql("app", "CREATE TABLE orders (id bigserial PRIMARY KEY, item text)").unwrap();
        let db = open(&server.url()).await;
        db.adopt("orders", Table::new("orders", "id")).await.unwrap();
        Self { db, server }
    }

    async fn writer(&self, name: &str) -> Writer<Postgres> {
        open(&self.server.url()).await.writer("orders", name).await.unwrap()
    }

    async fn reader(&self) -> Reader<Postgres> {
        self.db.reader("orders").await.unwrap()
    }

    async fn client(&self) -> Client {
        connect(&self.server.url()).await.unwrap()
    }

    async fn status(&self) -> StreamStatus {
        self.db.status().await.unwrap().into_iter().find(|status| status.stream.as_str() == "orders").unwrap()
    }

    fn rows(&self) -> String {
        self.server.sql("SELECT string_agg(id::text, ' ' ORDER BY id) FROM orders")
    }
}

async fn insert(transaction: &impl GenericClient, id: Id) -> Result<u64, tokio_postgres::Error> {
    transaction
        .execute_typed(
            "INSERT INTO orders VALUES ($1, 'anchor')",
            &[(&id.get(), tokio_postgres::types::Type::INT8)],
        )
        .await
}

/// One order, in a transaction of its own.
async fn place(writer: &Writer<Postgres>, client: &mut Client) -> Receipt {
    let mut transaction = client.transaction().await.unwrap();
    let taken = writer.take(&mut transaction, 1).await.unwrap();
    insert(&transaction, taken.id()).await.unwrap();
    transaction.commit().await.unwrap();
    taken.settle().await.unwrap().unwrap()
}

async fn reaches(reader: &Reader<Postgres>, receipt: &Receipt) {
    reader.wait_until_persisted(receipt.token(), PATIENCE).await.unwrap();
}

/// Long enough for several polls.
async fn is_held_before(reader: &Reader<Postgres>, id: Id) -> bool {
    timeout(Duration::from_millis(700), reader.wait_beyond(id.before())).await.is_err()
}

/// The IDs of the next `count` entries.
async fn next(entries: &mut Entries, count: usize) -> Vec<i64> {
    timeout(PATIENCE, entries.take(count).map(|entry| entry.unwrap().id.get()).collect()).await.unwrap()
}

async fn eventually(mut is_true: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !is_true().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, wait).await.expect("it never came true");
}

#[track_caller]
fn fails_with<T: Debug, E: std::error::Error + 'static>(result: Result<T, E>, cause: &str) {
    let error = result.unwrap_err();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let text = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    assert!(text.contains(cause), "{text}");
}
