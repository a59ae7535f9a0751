//! Reading a page of the log, or of an adopted table.

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Direction, Incarnation, Page, Position};
use tokio_postgres::Row;

use super::Stream;
use super::connections::{Connections, Lane, only};
use super::statement::{Columns, Statement, statement};
use crate::store::{Fetched, Limit};
use crate::{Entry, Result};

/// A page's first query leaves larger data out, or its answer could be a thousand times the largest entry.
const SMALL_ENTRY: usize = 4096;

pub async fn fetch(connections: &Connections, stream: &Stream, page: Page, limit: Limit) -> Result<Fetched> {
    if let Some(table) = &stream.table {
        let read = statement!(
            "SELECT * FROM plimsoll.read_table($1, $2, $3, $4, $5)",
            stream.key,
            page.after,
            page.through,
            limit.entries,
            limit.bytes
        );
        let (rows, trimmed) = with_trimmed(connections, stream, read).await?;
        let entry = |row: &Row| {
            Ok(Entry::new(
                row.column(0)?,
                table.clone(),
                Incarnation::UNKNOWN,
                row.column::<String>(1)?.into(),
            ))
        };
        return Fetched::up_to(limit, rows.iter().map(entry), trimmed);
    }

    let (mut rows, mut trimmed) =
        with_trimmed(connections, stream, read_log(stream, page, limit.entries, SMALL_ENTRY)).await?;
    if let Some(count) = rows_to_fetch_whole(&rows, limit)? {
        (rows, trimmed) =
            with_trimmed(connections, stream, read_log(stream, page, count, usize::MAX)).await?;
    }
    let mut last_writer = None;
    Fetched::up_to(limit, rows.iter().map(|row| log_entry(row, &mut last_writer)), trimmed)
}

fn read_log(stream: &Stream, page: Page, rows: usize, largest: usize) -> Statement {
    macro_rules! select {
        ($range:literal) => {
            concat!(
                "SELECT id, incarnation, writer, CASE WHEN octet_length(data) <= $5 THEN data END,
                        CASE WHEN octet_length(data) > $5 THEN octet_length(data)::bigint END
                 FROM plimsoll.log WHERE stream = $1 AND ",
                $range,
                " LIMIT $4"
            )
        };
    }
    let sql = match stream.direction {
        Direction::Up => select!("id > $2 AND id <= $3 ORDER BY id"),
        Direction::Down => select!("id < $2 AND id >= $3 ORDER BY id DESC"),
    };
    statement!(sql, stream.key, page.after, page.through, rows, largest)
}

/// If some data was left out, how many rows make a page, as far as the large ones tell.
fn rows_to_fetch_whole(rows: &[Row], limit: Limit) -> Result<Option<usize>> {
    let mut bytes = 0;
    for (row, count) in rows.iter().zip(1..) {
        bytes += row.nullable::<u64>(4)?.unwrap_or_default();
        if bytes >= limit.bytes as u64 {
            return Ok(Some(count));
        }
    }
    Ok((bytes > 0).then_some(limit.entries))
}

/// Neighbours mostly have the same writer, and then share its name.
fn log_entry(row: &Row, last_writer: &mut Option<(Incarnation, Name)>) -> Result<Entry> {
    let incarnation = row.column(1)?;
    let writer = match last_writer {
        Some((last, name)) if *last == incarnation => name.clone(),
        _ => last_writer.insert((incarnation, row.column(2)?)).1.clone(),
    };
    Ok(Entry::new(row.column(0)?, writer, incarnation, row.column(3)?))
}

async fn with_trimmed(
    connections: &Connections,
    stream: &Stream,
    read: Statement,
) -> Result<(Vec<Row>, Position)> {
    let trimmed = statement!("SELECT trimmed FROM plimsoll.progress WHERE stream = $1", stream.key);
    let [rows, trimmed] = connections.run_all(Lane::Data, [read, trimmed]).await?.rows;
    Ok((rows, only(trimmed)?.column(0)?))
}
