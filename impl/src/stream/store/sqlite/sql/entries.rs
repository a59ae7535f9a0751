//! The statements on a stream's entries, in the log, in a user's table or in its rooms.

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Direction, Id, Incarnation, Millis, Page, Position, Roster, Span, Ticket};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{StreamRow, create_stream, has_stream, id, name, now, select};
use crate::store::{Append, Appended, Fetched, Limit, Oldest, room_events};
use crate::stream::write::limits::id_count;
use crate::{Entry, Error, Result, Table};

pub struct Source {
    pub table: Name,
    pub id_column: String,
    pub time_column: Option<String>,
}

impl StreamRow<'_> {
    /// Writes take turns, so an ordering key needs no lock of its own.
    pub fn append(&mut self, ticket: Ticket, append: Append) -> Result<Appended> {
        if let Some(source) = &self.source {
            return Err(Table::has_no_log(&self.name, &source.table));
        }
        if let Some((key, _)) = &append.idempotency_key
            && let Some(earlier) = self.earlier_append(key)?
        {
            return Ok(earlier);
        }
        let grant = self.commit_ids(ticket, append.reserved, id_count(append.entries.len())?)?;
        let (writer, name, time) =
            (ticket.incarnation.get(), self.member(ticket.incarnation)?.name.as_str(), now().get());
        let mut insert =
            self.connection.prepare_cached("INSERT INTO plimsoll_log VALUES (?, ?, ?, ?, ?, ?)")?;
        for (id, data) in grant.ids.iter().zip(append.entries.iter()) {
            insert.execute(params![self.key, id.get(), writer, name, data, time])?;
        }
        if let Some((key, digest)) = append.idempotency_key {
            let (first, last) = (grant.ids.first().map(Id::get), grant.ids.last().map(Id::get));
            let keep = "INSERT INTO plimsoll_idempotency_keys VALUES (?, ?, ?, ?, ?, ?)";
            self.execute(keep, params![self.key, key.as_str(), digest, writer, first, last])?;
        }
        Ok(Appended::Now(grant))
    }

    pub fn entries(&self, page: Page, limit: Limit) -> Result<Fetched> {
        let columns = match &self.source {
            Some(source) => format!("NULL, 0, CAST({} AS BLOB)", self.row_as_json(source)?),
            None => "writer, incarnation, data".to_owned(),
        };
        let entry = |row: &Row| {
            let writer =
                self.source.as_ref().map_or_else(|| name(row, 1), |source| Ok(source.table.clone()))?;
            Ok(Entry::new(id(row, 0)?, writer, Incarnation::new(row.get(2)?), row.get(3)?))
        };
        let mut statement = self.connection.prepare_cached(&self.select_page(&columns))?;
        let entries = statement.query_and_then([page.after.get(), page.through.get()], entry)?;
        self.with_room_events(Fetched::up_to(limit, entries, self.trimmed)?, page, limit)
    }

    /// A room that is being deleted has no row in `rooms`.
    fn with_room_events(&self, others: Fetched, page: Page, limit: Limit) -> Result<Fetched> {
        let mut statement = self.connection.prepare_cached(
            "SELECT id, name, CAST(json AS BLOB) FROM plimsoll_room_events e CROSS JOIN plimsoll_rooms ON key = room
             WHERE e.stream = ? AND id > ? AND id <= ? ORDER BY id",
        )?;
        let event = |row: &Row| Ok(Entry::new(id(row, 0)?, name(row, 1)?, Incarnation::UNKNOWN, row.get(2)?));
        let through = room_events::through(page, &others);
        let events = statement.query_and_then([self.key, page.after.get(), through.get()], event)?;
        room_events::merge(others, events, limit)
    }

    pub fn oldest(&self, through: Position, limit: u32) -> Result<Oldest> {
        let time = match &self.source {
            Some(source) => source
                .time_column
                .as_ref()
                .map(|column| format!("max(unixepoch({}, 'auto'), 0) * 1000", quoted(column))),
            None => Some("coalesce(appended_ms, (SELECT untimed_ms FROM plimsoll_schema))".to_owned()),
        };
        let statement = format!("{} LIMIT {limit}", self.select_page(time.as_deref().unwrap_or("NULL")));
        let entry = |row: &Row| Ok((id(row, 0)?, row.get::<_, Option<u64>>(1)?.map(Millis::new)));
        let entries = select(self.connection, &statement, [self.trimmed.get(), through.get()], entry)?;
        let cursors = self.cursors()?.into_iter().map(|(name, bookmark, _)| (name, bookmark.position));
        Ok(Oldest::new(entries, cursors.collect(), time.is_some(), now()))
    }

    pub fn trim(&mut self, through: Id, force: bool) -> Result<Option<u64>> {
        if !force && self.cursors()?.iter().any(|(_, bookmark, _)| bookmark.position < through.position()) {
            return Ok(None);
        }
        let range = [self.trimmed.get(), through.get()];
        let deleted = self.execute(&format!("DELETE {}", self.rows_in_page().1), range)?;
        let keys = format!(
            "DELETE FROM plimsoll_idempotency_keys WHERE stream = {} AND {}",
            self.key,
            self.in_page("last_id")
        );
        self.execute(&keys, range)?;
        self.trimmed = self.trimmed.max(through.position());
        Ok(Some(deleted as u64))
    }

    fn earlier_append(&self, key: &Name) -> Result<Option<Appended>> {
        let find = "SELECT first_id, last_id, incarnation, digest FROM plimsoll_idempotency_keys WHERE stream = ? AND key = ?";
        let earlier = |row: &Row| {
            let ids = Span::try_from((id(row, 0)?, id(row, 1)?)).map_err(Error::store)?.into();
            Ok(Appended::Before { ids, incarnation: Incarnation::new(row.get(2)?), digest: row.get(3)? })
        };
        Ok(select(self.connection, find, params![self.key, key.as_str()], earlier)?.pop())
    }

    /// The ID and `columns` of the entries beyond ?1, up to and including ?2.
    fn select_page(&self, columns: &str) -> String {
        let (id, rows) = self.rows_in_page();
        let order = if self.roster.direction == Direction::Up { "ASC" } else { "DESC" };
        format!("SELECT {id}, {columns} {rows} ORDER BY {id} {order}")
    }

    /// The ID column, and the FROM and WHERE of a page.
    fn rows_in_page(&self) -> (String, String) {
        let Some(source) = &self.source else {
            return (
                "id".into(),
                format!("FROM plimsoll_log WHERE stream = {} AND {}", self.key, self.in_page("id")),
            );
        };
        let id = quoted(&source.id_column);
        (id.clone(), format!("FROM {} WHERE {}", quoted(source.table.as_str()), self.in_page(&id)))
    }

    fn in_page(&self, id: &str) -> String {
        match self.roster.direction {
            Direction::Up => format!("{id} > ?1 AND {id} <= ?2"),
            Direction::Down => format!("{id} < ?1 AND {id} >= ?2"),
        }
    }

    /// JSON cannot hold bytes, so they become hexadecimal text after `\x`, as on PostgreSQL.
    fn row_as_json(&self, source: &Source) -> Result<String> {
        let pair = |row: &Row| {
            let (key, column) = (row.get::<_, String>(0)?, quoted(&row.get::<_, String>(1)?));
            Ok(format!("{key}, iif(typeof({column}) = 'blob', '\\x' || lower(hex({column})), {column})"))
        };
        let columns = "SELECT quote(name), name FROM pragma_table_xinfo(?) WHERE hidden <> 1";
        Ok(format!(
            "json_object({})",
            select(self.connection, columns, [source.table.as_str()], pair)?.join(", ")
        ))
    }
}

/// Makes a stream of a table, unless it is that already. Its sequence starts beyond the table's rows.
pub fn adopt(connection: &Connection, stream: &Name, table: &Table, mut fresh: Roster) -> Result<()> {
    let (name, id_column): (Name, _) = (table.name.parse()?, &table.id_column);
    let unsuitable = |problem: String| Err(Error::Unsuitable(problem));
    for column in table.time_column.iter().chain([id_column]) {
        if !connection
            .prepare("SELECT 1 FROM pragma_table_xinfo(?) WHERE name = ?")?
            .exists([&table.name, column])?
        {
            return unsuitable(format!("there is no table {name} with a column {column:?}"));
        }
    }
    let is_unique = "SELECT count(*) FROM pragma_table_info(?1) WHERE pk > 0 HAVING count(*) = 1 AND max(name) = ?2
                     UNION ALL
                     SELECT 1 FROM pragma_index_list(?1) list, pragma_index_info(list.name) info
                     WHERE list.\"unique\" AND NOT list.partial GROUP BY list.name HAVING count(*) = 1 AND max(info.name) = ?2";
    if !connection.prepare(is_unique)?.exists([&table.name, id_column])? {
        return unsuitable(format!(
            "each row needs an ID of its own; give column {id_column:?} of {name} a unique index"
        ));
    }

    let owner = "SELECT name = ?2 AND id_column = ?3 FROM plimsoll_streams WHERE source = ?1 COLLATE NOCASE";
    match connection
        .query_one(owner, [&table.name, stream.as_str(), id_column], |row| row.get(0))
        .optional()?
    {
        Some(true) => {}
        Some(false) => {
            return unsuitable(format!("table {name} belongs to another stream, or by another column"));
        }
        None if has_stream(connection, stream)? => {
            return unsuitable(format!("stream {stream} exists; choose another name"));
        }
        None => {
            let (id, rows) = (quoted(id_column), quoted(&table.name));
            let ends = format!(
                "SELECT coalesce(max({id}), 1), count(*) FILTER (WHERE typeof({id}) <> 'integer' OR {id} < 1) FROM {rows}"
            );
            let (last, unreadable) =
                connection.query_one(&ends, [], |row| Ok((row.get(0), row.get::<_, i64>(1)?)))?;
            if unreadable > 0 {
                return unsuitable(format!(
                    "table {name} has IDs that are not integers from 1 up, which no reader would get"
                ));
            }
            fresh.record_sequence(Position::new(last?));
            create_stream(connection, stream, &fresh)?;
        }
    }
    let attach = "UPDATE plimsoll_streams SET source = ?, id_column = ?, time_column = coalesce(?, time_column) WHERE name = ?";
    connection.execute(attach, params![table.name, id_column, table.time_column, stream.as_str()])?;
    Ok(())
}

/// Backticks, because SQLite takes a double-quoted name that it does not know for a string.
fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
