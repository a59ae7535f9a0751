//! Repairs of a real Synapse's database: a blown-up room, and our deletion beside its own on a copy of the same room.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use plimsoll_servers::{PostgresServer, Synapse, User, connect, growth};
use plimsoll_synapse::database::{Location, Repair};
use plimsoll_synapse::deletion::{AdminApi, delete_room};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::rounds::{figure, quantile};

const BEFORE_THE_KILL: Duration = Duration::from_secs(20);

/// Run it alone, or the peak of memory is another part's.
pub async fn compress(members: usize) -> Result<()> {
    let server = roomy_server();
    drop(Synapse::start(Some(&server), None));
    server.sql(&growth::blown_up("!blown:example.test", members));
    server.sql("ANALYZE state_groups_state");
    let (started, repair) = (Instant::now(), Repair::applying(&Location::Postgres(server.url())).await?);
    let work = async { Ok(repair.compress("!blown:example.test", &mut |_, _, _| {}).await?) };
    let (done, longest) = with_longest_transaction(&server, work).await?;
    ensure!(
        server.sql(
            "SELECT count(*) FROM state_groups_state WHERE state_group IN (SELECT id FROM state_groups)"
        ) == done.rows_after.to_string()
    );
    println!(
        "\n### Compressing a blown-up room\n\n| Rows before | After | Seconds | Longest transaction, s | Most memory, MiB |\n|--:|--:|--:|--:|--:|"
    );
    let ([before, after], peak) = (
        [done.rows_before, done.rows_after].map(|rows| figure(rows as f64)),
        crate::catch_up::memory("VmHWM:")? >> 20,
    );
    println!("| {before} | {after} | {:.0} | {longest:.2} | {peak} |", started.elapsed().as_secs_f64());
    Ok(())
}

pub async fn delete(events: usize) -> Result<()> {
    let server = roomy_server();
    let mut synapse = Synapse::start(Some(&server), None);
    let admin = synapse.admin();
    let (room, other) = (admin.create_room(), admin.create_room());
    let message = admin.say(&room);
    server.wait_until("SELECT count(*) = 0 FROM background_updates");
    synapse.stop("main");
    server.sql(&growth::copies_of(&message, events));
    server.sql("VACUUM ANALYZE");
    let outside = connect(&server.url_for("postgres", "postgres")).await?;
    outside.batch_execute("CREATE DATABASE copy TEMPLATE shop OWNER app").await?;

    println!(
        "\n### Deleting a room of {} events from Synapse, with a kill after {BEFORE_THE_KILL:?}\n",
        figure(events as f64)
    );
    println!(
        "| | Events gone at the kill | Seconds in all | Longest transaction, s | Other rooms' p99 before, ms | During |\n|---|--:|--:|--:|--:|--:|"
    );
    let left = || {
        server
            .sql(&format!("SELECT count(*) FROM events WHERE room_id = '{room}'"))
            .parse::<f64>()
            .context("no count")
    };
    for is_ours in [true, false] {
        server.sql("CHECKPOINT");
        synapse.resume("main");
        let ((), before) = beside_sends(&admin, &other, sleep(Duration::from_secs(8)).map(Ok)).await?;
        let (location, api, whole) =
            (Location::Postgres(server.url()), AdminApi::new(&synapse.url(), &admin.token)?, left()?);
        let ours = async || {
            delete_room(&location, &api, &room, &mut |_, _, _| {})
                .await
                .map(drop)
                .context("our deletion failed")
        };

        let started = Instant::now();
        if is_ours {
            _ = tokio::time::timeout(BEFORE_THE_KILL, ours()).await;
        } else {
            admin.call("DELETE", &format!("/_synapse/admin/v2/rooms/{room}"), json!({"block": true}));
            sleep(BEFORE_THE_KILL).await;
            synapse.processes.clear();
            server.sql("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = 'app'");
            // Synapse would wait two minutes for the locks of the dead process to go stale.
            server.sql("DELETE FROM worker_read_write_locks");
        }
        let (first_try, gone) = (started.elapsed(), (whole - left()?).max(0.0));
        if !is_ours {
            synapse.resume("main");
        }
        let (started, status) = (Instant::now(), format!("/_synapse/admin/v2/rooms/{room}/delete_status"));
        let finish = async {
            if is_ours {
                return ours().await;
            }
            // It takes its task up again by itself.
            while admin
                .try_call("GET", &status, Value::Null)
                .is_ok_and(|tasks| tasks["results"][0]["status"] == "active")
            {
                sleep(Duration::from_millis(500)).await;
            }
            Ok(())
        };
        let (((), during), longest) =
            with_longest_transaction(&server, beside_sends(&admin, &other, finish)).await?;
        let (name, seconds) =
            (if is_ours { "plimsoll" } else { "Synapse" }, (first_try + started.elapsed()).as_secs_f64());
        ensure!(left()? == 0.0, "{name} has left events:\n{}", synapse.log());
        println!("| {name} | {} | {seconds:.0} | {longest:.2} | {before:.0} | {during:.0} |", figure(gone));

        synapse.stop("main");
        if is_ours {
            outside.batch_execute("DROP DATABASE shop WITH (FORCE)").await?;
            outside.batch_execute("ALTER DATABASE copy RENAME TO shop").await?;
        }
    }
    Ok(())
}

fn roomy_server() -> PostgresServer {
    let mut server = PostgresServer::start();
    server.restart_with("shared_buffers = 2GB\nmax_wal_size = 8GB\nwal_keep_size = 0\nautovacuum = off");
    server
}

/// Of the transactions that write, in seconds.
async fn with_longest_transaction<T>(
    server: &PostgresServer,
    work: impl Future<Output = Result<T>>,
) -> Result<(T, f64)> {
    let (client, mut longest, mut work) = (connect(&server.url()).await?, 0.0_f64, std::pin::pin!(work));
    let age = "SELECT date_part('epoch', max(clock_timestamp() - xact_start)) FROM pg_stat_activity WHERE backend_xid IS NOT NULL";
    loop {
        match tokio::time::timeout(Duration::from_millis(20), &mut work).await {
            Ok(done) => return Ok((done?, longest)),
            Err(_) => {
                longest = longest
                    .max(client.query_typed_one(age, &[]).await?.get::<_, Option<f64>>(0).unwrap_or(0.0))
            }
        }
    }
}

/// With the p99 of a client's sends meanwhile, in milliseconds.
async fn beside_sends<T>(user: &User, room: &str, work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let (user, room, is_over) = (user.clone(), room.to_owned(), Arc::new(AtomicBool::new(false)));
    let must_stop = is_over.clone();
    let sending = tokio::task::spawn_blocking(move || {
        let send = || {
            std::thread::sleep(Duration::from_millis(50));
            let started = Instant::now();
            user.say(&room);
            started.elapsed().as_secs_f64() * 1000.0
        };
        // The first finds Synapse's caches empty.
        std::iter::repeat_with(send)
            .skip(1)
            .take_while(|_| !must_stop.load(Relaxed))
            .chain([0.0])
            .collect::<Vec<_>>()
    });
    let done = work.await;
    is_over.store(true, Relaxed);
    Ok((done?, quantile(&mut sending.await?, 0.99)))
}
