//! Reading a long log from its start.

use std::time::Instant;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use plimsoll::{Position, StreamExt};
use plimsoll_servers::connect;

use crate::Bench;
use crate::load::PAYLOAD;
use crate::rounds::{Sample, figure};

pub async fn compare(bench: &Bench, backlog: usize) -> Result<()> {
    let (url, schema) = (bench.server.url(), "backlog");
    let db = plimsoll::Plimsoll::new(plimsoll::Postgres::options().schema(schema).connect(&url).await?);
    let writer = db.writer("log", "a").await?;
    let fill = |start: usize| writer.append_all(vec![PAYLOAD; (backlog - start).min(20_000)]);
    futures_util::stream::iter((0..backlog).step_by(20_000))
        .map(fill)
        .buffer_unordered(2)
        .try_for_each(async |_| Ok(()))
        .await?;
    bench.server.sql("VACUUM ANALYZE backlog.log");
    let (client, mut growth) = (connect(&url).await?, 0);
    let key: i64 = client.query_one("SELECT key FROM backlog.streams", &[]).await?.get(0);

    let turn = async |&is_plain: &bool| {
        let (started, resident, mut count) = (Instant::now(), memory("VmRSS:")?, 0);
        if is_plain {
            let rows = client
                .query_raw("SELECT id, data FROM backlog.log WHERE stream = $1 ORDER BY id", [key])
                .await?;
            let mut rows = std::pin::pin!(rows);
            while let Some(row) = rows.try_next().await? {
                count += usize::from(row.get::<_, i64>(0) > 0 && row.get::<_, Vec<u8>>(1) == PAYLOAD);
            }
        } else {
            let mut entries = writer.reader().subscribe(Position::BEGINNING).take(backlog);
            while let Some(entry) = entries.try_next().await? {
                count += usize::from(entry.data == PAYLOAD);
                if count % 100_000 == 0 {
                    growth = growth.max(memory("VmRSS:")?.saturating_sub(resident));
                }
            }
        }
        let missed = Some(((backlog - count) as u64, backlog as u64));
        Ok(Sample { value: backlog as f64 / started.elapsed().as_secs_f64(), missed })
    };
    let title = format!("Catching up on {} entries", figure(backlog as f64));
    bench
        .rounds
        .compare(&title, "Entries a second", &[("one ordered SELECT", true), ("plimsoll", false)], turn)
        .await?;
    println!(
        "\nWhile plimsoll read, the process grew by {} MiB at most.",
        figure(growth as f64 / f64::from(1 << 20))
    );
    bench.server.sql("TRUNCATE backlog.log");
    Ok(())
}

/// One of this process's figures, in bytes.
pub fn memory(label: &str) -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line =
        status.lines().find_map(|line| line.strip_prefix(label)).context("the system does not tell")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? << 10)
}
