//! A reader process. It prints `read STREAM ID DATA` for each entry that it gets.

use std::time::Duration;

use plimsoll::{BoxError, Entry, Error, Position, Postgres, Reader, StreamExt};
use tokio::time::sleep;

use super::{STREAMS, Worker, persist, reconnect};

const PAUSE: Duration = Duration::from_millis(50);

#[derive(serde::Deserialize)]
struct Order {
    data: String,
}

/// Follows both streams, and vies with the other reader for the cursor of a projection.
pub async fn follow(worker: &Worker) -> Result<(), BoxError> {
    let [by_redis, by_notify] = worker.connect().await?;
    let log = persist(async || by_redis.reader(STREAMS[0]).await).await?;
    let table = persist(async || by_notify.reader(STREAMS[1]).await).await?;
    tokio::try_join!(
        print_all(&log, STREAMS[0], |entry| String::from_utf8(entry.data).unwrap()),
        print_all(&table, STREAMS[1], |entry| entry.json::<Order>().unwrap().data),
        project(&table, &worker.url),
    )
    .map(drop)
}

/// `WHERE id > last`, which the verdict must catch.
pub async fn follow_naively(url: &str) -> Result<(), BoxError> {
    let (mut client, mut last) = (None, 0i64);
    loop {
        let query = "SELECT id, data FROM orders WHERE id > $1 ORDER BY id";
        let rows = async { reconnect(&mut client, url).await?.query(query, &[&last]).await }.await;
        for row in rows.unwrap_or_default() {
            last = row.get(0);
            println!("read orders {last} {}", row.get::<_, &str>(1));
        }
        sleep(PAUSE).await;
    }
}

async fn print_all(
    reader: &Reader<Postgres>,
    stream: &str,
    data: fn(Entry) -> String,
) -> Result<(), BoxError> {
    let mut entries = reader.subscribe(Position::BEGINNING);
    while let Some(entry) = entries.next().await {
        match entry {
            Ok(entry) => println!("read {stream} {} {}", entry.id, data(entry.clone())),
            Err(error) if error.is_lasting() => return Err(error.into()),
            Err(_) => sleep(PAUSE).await,
        }
    }
    Err("the subscription ended".into())
}

/// Counts and sums the table's IDs, so an entry that is applied twice or never shows.
async fn project(reader: &Reader<Postgres>, url: &str) -> Result<(), BoxError> {
    let (mut client, mut cursor) = (None, persist(async || reader.cursor("totals").await).await?);
    loop {
        let apply = async {
            let batch = cursor.next_batch().await?;
            let mut transaction = reconnect(&mut client, url).await?.transaction().await?;
            cursor.ack_in(&mut transaction, &batch).await?;
            let (count, sum) =
                (batch.entries.len() as i64, batch.entries.iter().map(|entry| entry.id.get()).sum::<i64>());
            transaction
                .execute("UPDATE totals SET count = count + $1, sum = sum + $2", &[&count, &sum])
                .await?;
            Ok::<_, BoxError>(transaction.commit().await?)
        };
        match apply.await.map_err(|error| error.downcast::<Error>().map(|error| *error)) {
            Err(Ok(error)) if error.is_lasting() => return Err(error.into()),
            Err(Ok(Error::CursorLost(_))) => cursor = persist(async || reader.cursor("totals").await).await?,
            _ => sleep(PAUSE).await,
        }
    }
}
