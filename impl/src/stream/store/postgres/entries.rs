//! Reading a page of the log or of an adopted table, with the events of the stream's rooms.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use plimsoll_spec::Name;
use plimsoll_spec::stream::{Direction, Id, Incarnation, Page};
use tokio_postgres::Row;

use super::Stream;
use super::connections::{Connections, Lane, only};
use super::statement::{self, Columns, Value, statement};
use crate::store::{Fetched, Limit, room_events};
use crate::{Entry, Error, Result};

/// A page's first query leaves larger data out, or its answer could be thousands of times the largest entry.
const SMALL_ENTRY: usize = 4096;
const FEWEST_ROWS: usize = 64;
/// An entry's size and its writer share eight bytes.
const SIZE_BITS: u32 = 25;
const _: () = assert!(crate::MAX_ENTRY_BYTES < 1 << SIZE_BITS);
const MOST_NAMES: usize = 10_000;

/// What the pages of one stream's log have shown.
#[derive(Default)]
pub struct LogMemory {
    /// Of an entry in the last page, so that the next asks for about as many as will fit.
    mean_bytes: AtomicUsize,
    names: Mutex<HashMap<Incarnation, Name>>,
}

/// The page comes as two strings, which costs the driver far less than a row for each entry, and the server less
/// than arrays. They are in the order of the subquery, since nothing stands between it and the aggregates.
struct LogPage(Row);

/// A page without the events of rooms. Most streams have none, and are spared the round trip for them.
struct Own {
    fetched: Fetched,
    has_rooms: bool,
}

struct Head {
    id: Id,
    writer: Incarnation,
    size: usize,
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
    let Own { fetched, has_rooms } = match &stream.table {
        Some(table) => fetch_rows(connections, stream, table, page, limit).await?,
        None => fetch_log(connections, stream, page, limit).await?,
    };
    if !has_rooms {
        return Ok(fetched);
    }
    // A room that is being deleted has no name. With a join, the planner might sort the whole range for each page.
    let read = "SELECT * FROM (SELECT id, (SELECT name FROM plimsoll.rooms WHERE key = room) AS name, json
                               FROM plimsoll.room_events WHERE stream = $1 AND id > $2 AND id <= $3) events
                WHERE name IS NOT NULL ORDER BY id LIMIT $4";
    let through = room_events::through(page, &fetched);
    let read = statement!(read, stream.key, page.after, through, room_events::limit(limit).entries);
    let event = |row: &Row| {
        Ok(Entry::new(row.column(0)?, row.column(1)?, Incarnation::UNKNOWN, row.column::<String>(2)?.into()))
    };
    room_events::merge(fetched, connections.run(Lane::Data, read).await?.iter().map(event), limit)
}

async fn fetch_rows(
    connections: &Connections,
    stream: &Stream,
    table: &Name,
    page: Page,
    limit: Limit,
) -> Result<Own> {
    let read = "SELECT * FROM plimsoll.read_table($1, $2, $3, $4, $5)";
    let read = statement!(read, stream.key, page.after, page.through, limit.entries, limit.bytes);
    let look = "SELECT trimmed, EXISTS (SELECT FROM plimsoll.rooms WHERE stream = $1) FROM plimsoll.progress WHERE stream = $1";
    let [rows, looked] = connections.run_all(Lane::Data, [read, statement!(look, stream.key)]).await?.rows;
    let looked = only(looked)?;
    let entry = |row: &Row| {
        Ok(Entry::new(row.column(0)?, table.clone(), Incarnation::UNKNOWN, row.column::<String>(1)?.into()))
    };
    let fetched = Fetched::up_to(limit, rows.iter().map(entry), looked.column(0)?)?;
    Ok(Own { fetched, has_rooms: looked.column(1)? })
}

async fn fetch_log(connections: &Connections, stream: &Stream, page: Page, mut limit: Limit) -> Result<Own> {
    let memory = &stream.log;
    let likely_to_fit = limit.bytes / memory.mean_bytes.load(Relaxed).max(1);
    limit.entries = limit.entries.min(likely_to_fit.max(FEWEST_ROWS));
    let mut read = read_log(connections, stream, page, limit.entries, SMALL_ENTRY).await?;
    let mut heads = read.heads()?;
    if heads.iter().any(|head| head.size > SMALL_ENTRY) {
        let mut bytes = 0;
        let last = heads.iter().position(|head| {
            bytes += head.size;
            bytes >= limit.bytes
        });
        read = read_log(connections, stream, page, last.map_or(limit.entries, |last| last + 1), usize::MAX)
            .await?;
        heads = read.heads()?;
    }

    let (names, mut rest) = (names_of(connections, stream, &heads).await?, read.data()?);
    let entry = |head: &Head| {
        let found = names.get(&head.writer).zip(rest.split_off(..head.size));
        let (name, data) = found.ok_or_else(|| Error::store("it was trimmed while it was read"))?;
        Ok(Entry::new(head.id, name.clone(), head.writer, data.to_vec()))
    };
    let fetched = Fetched::up_to(limit, heads.iter().map(entry), read.0.column(2)?)?;
    let bytes: usize = fetched.entries.iter().map(|entry| entry.data.len()).sum();
    memory.mean_bytes.store(bytes / fetched.entries.len().max(1), Relaxed);
    Ok(Own { fetched, has_rooms: read.0.column(3)? })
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
        "string_agg(int8send(id) || int8send(incarnation << $6::integer | octet_length(data)), ''),
         string_agg(CASE WHEN octet_length(data) <= $5 THEN data END, ''),
         (SELECT trimmed FROM plimsoll.progress WHERE stream = $1),
         EXISTS (SELECT FROM plimsoll.rooms WHERE stream = $1)"
    );
    let read = statement!(read, stream.key, page.after, page.through, rows, largest, SIZE_BITS);
    connections.one(Lane::Data, read).await.map(LogPage)
}

/// An incarnation keeps its name, so one of its rows is asked, once.
async fn names_of(
    connections: &Connections,
    stream: &Stream,
    heads: &[Head],
) -> Result<BTreeMap<Incarnation, Name>> {
    let mut writers: Vec<_> = heads.iter().map(|head| (head.writer, head.id)).collect();
    writers.dedup_by_key(|(writer, _)| *writer);
    let (mut names, mut unknown) = (BTreeMap::new(), Vec::new());
    for (writer, id) in BTreeMap::from_iter(writers) {
        match stream.log.names.lock().get(&writer) {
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
        let mut known = stream.log.names.lock();
        if known.len() > MOST_NAMES {
            known.clear();
        }
        known.extend(names.clone());
    }
    Ok(names)
}

impl LogPage {
    fn heads(&self) -> Result<Vec<Head>> {
        let bytes: &[u8] = self.0.try_get::<_, Option<_>>(0)?.unwrap_or_default();
        let head = |&[id, packed]: &[[u8; 8]; 2]| {
            let packed = u64::from_be_bytes(packed);
            let (writer, size) = (Incarnation::new(packed >> SIZE_BITS), packed % (1 << SIZE_BITS));
            Ok(Head { id: statement::id(i64::from_be_bytes(id))?, writer, size: size as usize })
        };
        bytes.as_chunks().0.as_chunks().0.iter().map(head).collect()
    }

    fn data(&self) -> Result<&[u8]> {
        Ok(self.0.try_get::<_, Option<_>>(1)?.unwrap_or_default())
    }
}
