//! Reading a page of the log, or of an adopted table.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Direction, Id, Incarnation, Page, Position};
use tokio_postgres::Row;

use super::Stream;
use super::connections::{Connections, Lane, only};
use super::statement::{Columns, Value, statement};
use crate::store::{Fetched, Limit};
use crate::{Entry, Error, Result};

/// A page's first query leaves larger data out, or its answer could be thousands of times the largest entry.
const SMALL_ENTRY: usize = 4096;
const FEWEST_ROWS: usize = 64;
/// A backend spends longer on an entry than the reader does, so two share a page with this many for each.
const WORTH_A_BACKEND: u32 = 1024;
const MOST_NAMES: usize = 10_000;

/// What the pages of one stream's log have shown.
#[derive(Default)]
pub struct LogMemory {
    /// Of an entry in the last page, so that the next asks for about as many as will fit.
    mean_bytes: AtomicUsize,
    names: Mutex<HashMap<Incarnation, Name>>,
}

/// The page comes as three arrays, which costs the server and the driver far less than a row for each entry.
/// They are in the order of the subquery, since nothing stands between it and the aggregates.
struct LogPage {
    ids: Vec<Id>,
    writers: Vec<Incarnation>,
    data: Vec<Option<Vec<u8>>>,
    trimmed: Position,
}

macro_rules! over_page {
    ($stream:expr, $columns:literal) => {
        match $stream.direction {
            Direction::Up => over_page!(@ $columns, "id > $2 AND id <= $3 ORDER BY id"),
            Direction::Down => over_page!(@ $columns, "id < $2 AND id >= $3 ORDER BY id DESC"),
        }
    };
    (@ $columns:literal, $range:literal) => {
        concat!("SELECT ", $columns, " FROM (SELECT id, incarnation, data FROM plimsoll.log WHERE stream = $1 AND ", $range, " LIMIT $4) page")
    };
}

pub async fn fetch(connections: &Connections, stream: &Stream, page: Page, limit: Limit) -> Result<Fetched> {
    match &stream.table {
        Some(table) => fetch_rows(connections, stream, table, page, limit).await,
        None => fetch_log(connections, stream, page, limit).await,
    }
}

async fn fetch_rows(
    connections: &Connections,
    stream: &Stream,
    table: &Name,
    page: Page,
    limit: Limit,
) -> Result<Fetched> {
    let read = "SELECT * FROM plimsoll.read_table($1, $2, $3, $4, $5)";
    let read = statement!(read, stream.key, page.after, page.through, limit.entries, limit.bytes);
    let trimmed = statement!("SELECT trimmed FROM plimsoll.progress WHERE stream = $1", stream.key);
    let [rows, trimmed] = connections.run_all(Lane::Data, [read, trimmed]).await?.rows;
    let entry = |row: &Row| {
        Ok(Entry::new(row.column(0)?, table.clone(), Incarnation::UNKNOWN, row.column::<String>(1)?.into()))
    };
    Fetched::up_to(limit, rows.iter().map(entry), only(trimmed)?.column(0)?)
}

async fn fetch_log(
    connections: &Connections,
    stream: &Stream,
    page: Page,
    mut limit: Limit,
) -> Result<Fetched> {
    let memory = &stream.log;
    let likely_to_fit = limit.bytes / memory.mean_bytes.load(Relaxed).max(1);
    limit.entries = limit.entries.min(likely_to_fit.max(FEWEST_ROWS));
    let half = u32::try_from(limit.entries / 2).unwrap_or(u32::MAX);
    let mut read = match page.split(stream.direction, half).filter(|_| half >= WORTH_A_BACKEND) {
        Some([near, far]) => {
            let read = |page| read_log(connections, stream, page, half as usize, SMALL_ENTRY);
            let (near, far) = tokio::try_join!(read(near), read(far))?;
            limit.entries = near.ids.len() + half as usize;
            near.followed_by(far)
        }
        None => read_log(connections, stream, page, limit.entries, SMALL_ENTRY).await?,
    };
    if read.data.contains(&None) {
        let sizes = over_page!(stream, "array_agg(octet_length(data)::bigint)");
        let sizes = connections
            .one(Lane::Data, statement!(sizes, stream.key, page.after, page.through, limit.entries))
            .await?;
        let mut bytes = 0;
        let fills_page = |size: i64| {
            bytes += size.unsigned_abs();
            bytes >= limit.bytes as u64
        };
        let last = sizes.nullable::<Vec<i64>>(0)?.into_iter().flatten().position(fills_page);
        read = read_log(connections, stream, page, last.map_or(limit.entries, |last| last + 1), usize::MAX)
            .await?;
    }

    let names = names_of(connections, stream, &read).await?;
    let entry = |((id, writer), data): ((Id, Incarnation), Option<Vec<u8>>)| {
        let (name, data) =
            names.get(&writer).zip(data).ok_or_else(|| Error::store("it was trimmed while it was read"))?;
        Ok(Entry::new(id, name.clone(), writer, data))
    };
    let fetched = Fetched::up_to(
        limit,
        read.ids.into_iter().zip(read.writers).zip(read.data).map(entry),
        read.trimmed,
    )?;
    let bytes: usize = fetched.entries.iter().map(|entry| entry.data.len()).sum();
    memory.mean_bytes.store(bytes / fetched.entries.len().max(1), Relaxed);
    Ok(fetched)
}

async fn read_log(
    connections: &Connections,
    stream: &Stream,
    page: Page,
    rows: usize,
    largest: usize,
) -> Result<LogPage> {
    let read = over_page!(
        stream,
        "array_agg(id), array_agg(incarnation), array_agg(CASE WHEN octet_length(data) <= $5 THEN data END),
         (SELECT trimmed FROM plimsoll.progress WHERE stream = $1)"
    );
    let row = connections
        .one(Lane::Data, statement!(read, stream.key, page.after, page.through, rows, largest))
        .await?;
    Ok(LogPage {
        ids: row.nullable(0)?.unwrap_or_default(),
        writers: row.nullable(1)?.unwrap_or_default(),
        data: row.nullable(2)?.unwrap_or_default(),
        trimmed: row.column(3)?,
    })
}

/// An incarnation keeps its name, so one of its rows is asked, once.
async fn names_of(
    connections: &Connections,
    stream: &Stream,
    page: &LogPage,
) -> Result<BTreeMap<Incarnation, Name>> {
    let mut writers: Vec<_> = page.writers.iter().copied().zip(page.ids.iter().copied()).collect();
    writers.dedup_by_key(|(writer, _)| *writer);
    let (mut names, mut unknown) = (BTreeMap::new(), Vec::new());
    for (writer, id) in BTreeMap::from_iter(writers) {
        match stream.log.names().get(&writer) {
            Some(name) => _ = names.insert(writer, name.clone()),
            None => unknown.push(Value::from(id)),
        }
    }
    if !unknown.is_empty() {
        let read = "SELECT incarnation, writer FROM plimsoll.log WHERE stream = $1 AND id = ANY ($2)";
        for row in
            connections.run(Lane::Data, statement!(read, stream.key, Value::from_iter(unknown))).await?
        {
            names.insert(row.column(0)?, row.column(1)?);
        }
        let mut known = stream.log.names();
        if known.len() > MOST_NAMES {
            known.clear();
        }
        known.extend(names.clone());
    }
    Ok(names)
}

impl LogPage {
    fn followed_by(mut self, next: Self) -> Self {
        self.ids.extend(next.ids);
        self.writers.extend(next.writers);
        self.data.extend(next.data);
        Self { trimmed: self.trimmed.max(next.trimmed), ..self }
    }
}

impl LogMemory {
    fn names(&self) -> MutexGuard<'_, HashMap<Incarnation, Name>> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
