//! Rows of one's own table, each in a transaction of its own.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::rounds::{Comparison, Sample};
use crate::scheme::{Scheme, Site};
use crate::{Bench, load};

pub async fn compare(bench: &Bench, width: usize, work: Duration) -> Result<Comparison> {
    let mut contenders = vec![
        ("plain bigserial", Scheme::Bigserial),
        ("plimsoll, `ticket`", Scheme::Ticket),
        ("plimsoll, `take`", Scheme::Take),
        ("advisory lock", Scheme::Lock),
        ("xid8 and xmin", Scheme::Xmin),
        ("floor locks", Scheme::FloorLocks),
    ];
    let mut title = format!("Own table, {width} at once");
    if !work.is_zero() {
        contenders.insert(4, ("advisory lock, taken last", Scheme::LockLast));
        title += &format!(", {work:?} of work after the ID");
    }
    bench
        .rounds
        .compare(&title, "Commits a second", &contenders, async |&scheme| {
            turn(bench, scheme, width, work).await
        })
        .await
}

async fn turn(bench: &Bench, scheme: Scheme, width: usize, work: Duration) -> Result<Sample> {
    let site = Site::create(&bench.server.url(), scheme).await?;
    let writer = site.writer("a").await?;
    let scribes = try_join_all((0..width).map(|_| site.scribe(writer.clone()))).await?;
    let writing = load::run(scribes, bench.turn, |mut scribe, tally| async move {
        while scribe.write(work, true).await.map(|_| tally.count())? {}
        Ok(())
    });
    let ((value, written), read) = site.follower().await?.count_during(writing).await?;
    Ok(Sample { value, missed: Some((written - read, written)) })
}
