//! Deleting a large room while jobs update its rows and other rooms take sends. The deleter is killed three times.
//!
//! It fails on a deadlock, an error in another room, or a row that is left. Times are only reported.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use plimsoll::room::{Room, Rooms};
use plimsoll_servers::{Process, connect};
use tokio::time::sleep;

use super::{fill, membership, message, open};
use crate::Bench;
use crate::rounds::{figure, quantile};

const ROOM: &str = "doomed";
const KILLS: u64 = 3;

pub async fn run(bench: &Bench, events: usize) -> Result<()> {
    let (server, url) = (&bench.server, bench.server.url());
    let (rooms, stats) = (open(&url).await?, events / 10);
    let doomed = rooms.get_or_create(ROOM).await?;
    fill(
        &doomed,
        (0..events).map(|number| if number % 20 == 0 { membership(number, "join") } else { message(number) }),
    )
    .await?;
    let create = "CREATE TABLE stats (room text, number int, count int, PRIMARY KEY (room, number));";
    let insert =
        format!("INSERT INTO stats SELECT '{ROOM}', number, 0 FROM generate_series(1, {stats}) number");
    connect(&url).await?.batch_execute(&(create.to_owned() + &insert)).await?;
    rooms.register_table("stats", "room").await?;
    let key = server.sql(&format!("SELECT key FROM plimsoll.rooms WHERE name = '{ROOM}'"));
    server.sql("VACUUM ANALYZE");
    server.sql("CHECKPOINT");

    let rest = async || {
        sleep(bench.turn * 5).await;
        Ok(())
    };
    let (before, _) = beside_others(&url, &rooms, &doomed, stats, rest()).await?;
    let (started, mut kills) = (Instant::now(), 0);
    let delete = async { delete_with_kills(&url, &rooms, events as u64).await.map(|count| kills = count) };
    let (during, longest) = beside_others(&url, &rooms, &doomed, stats, delete).await?;
    let took = started.elapsed();
    let (after, _) = beside_others(&url, &rooms, &doomed, stats, rest()).await?;

    let count = |table| format!("(SELECT count(*) FROM plimsoll.room_{table} WHERE room = {key})");
    let left = ["events", "groups", "state", "auth", "resolutions"].map(count).join(" + ");
    let left = server.sql(&format!(
        "SELECT {left} + (SELECT count(*) FROM stats) + (SELECT count(*) FROM plimsoll.room_tombstones)"
    ));
    ensure!(left == "0", "{left} rows are left");
    ensure!(!server.log().contains("deadlock"), "there was a deadlock:\n{}", server.log());
    println!("\n### Deleting a room of {} events, with {kills} kills\n", figure(events as f64));
    println!(
        "| Seconds | Longest transaction, ms | Other rooms' p99 before, ms | During | After |\n|--:|--:|--:|--:|--:|"
    );
    println!("| {:.1} | {longest:.0} | {before:.1} | {during:.1} | {after:.1} |", took.as_secs_f64());
    Ok(())
}

/// The other process.
pub async fn delete(url: &str) -> Result<()> {
    Ok(open(&format!("{url}?application_name=deleter")).await?.delete(ROOM, |_| {}).await.map(drop)?)
}

/// Returns how many deleters it killed.
async fn delete_with_kills(url: &str, rooms: &Rooms, events: u64) -> Result<u64> {
    for life in 1..=KILLS + 1 {
        if !rooms.list().await?.iter().any(|room| room.name.as_str() == ROOM) {
            // A small room can go between two looks.
            ensure!(life > 2, "the deletion ended before its first kill");
            return Ok(life - 2);
        }
        let mut deleter = Process(Command::new(std::env::current_exe()?).args(["--delete", url]).spawn()?);
        let is_due = async || {
            let deleted = rooms.list().await?.iter().find_map(|room| room.deleted_rows);
            anyhow::Ok(life <= KILLS && deleted > Some(life * events / (KILLS + 1)))
        };
        while deleter.is_running() && !is_due().await? {
            sleep(Duration::from_millis(20)).await;
        }
        ensure!(deleter.is_running() || deleter.0.wait()?.success(), "deleter {life} failed");
    }
    Ok(KILLS)
}

/// While `work` runs: the other rooms' p99, and the deleter's longest transaction, in milliseconds.
async fn beside_others(
    url: &str,
    rooms: &Rooms,
    doomed: &Room,
    stats: usize,
    work: impl Future<Output = Result<()>>,
) -> Result<(f64, f64)> {
    let is_over = AtomicBool::new(false);
    let goes_on = async |pause: u64| {
        sleep(Duration::from_millis(rand::random_range(0..2 * pause))).await;
        !is_over.load(Relaxed)
    };
    let send = async |number: usize| {
        let (room, mut delays) = (rooms.get_or_create(&format!("other {number}")).await?, Vec::new());
        while goes_on(20).await {
            let started = Instant::now();
            room.send(message(number)).await?;
            delays.push(started.elapsed().as_secs_f64() * 1000.0);
        }
        anyhow::Ok(delays)
    };
    // One job obeys the guard, and inserts too. The other knows nothing of it, and competes for the rows to the end.
    let job = async |is_guarded: bool| {
        let mut client = connect(url).await?;
        while goes_on(10).await {
            let (mut transaction, number) = (client.transaction().await?, rand::random_range(1..=stats));
            let mut write = format!(
                "UPDATE stats SET count = count + 1 WHERE room = '{ROOM}' AND number BETWEEN {number} AND {number} + 9;"
            );
            if is_guarded {
                match doomed.guard(&mut transaction).await {
                    Err(plimsoll::Error::NoSuchRoom(_)) => continue,
                    result => result?,
                }
                write += &format!("INSERT INTO stats VALUES ('{ROOM}', -{number}, 0) ON CONFLICT DO NOTHING");
            }
            transaction.batch_execute(&write).await?;
            transaction.commit().await?;
        }
        anyhow::Ok(())
    };
    let watch = async {
        let (client, mut longest) = (connect(url).await?, 0.0_f64);
        // An idle listener shows its last statement's time while it takes a notification.
        let age =
            "SELECT date_part('epoch', max(clock_timestamp() - xact_start)) * 1000 FROM pg_stat_activity 
                   WHERE application_name = 'deleter' AND state <> 'idle'";
        let age = client.prepare(age).await?;
        while goes_on(5).await {
            longest = longest.max(client.query_one(&age, &[]).await?.get::<_, Option<f64>>(0).unwrap_or(0.0));
        }
        anyhow::Ok(longest)
    };
    let work = async { work.await.map(|()| is_over.store(true, Relaxed)) };
    let (delays, longest, ..) =
        tokio::try_join!(try_join_all((0..4).map(send)), watch, job(true), job(false), work)?;
    Ok((quantile(&mut delays.concat(), 0.99), longest))
}
