//! Durable cursors, parked entries and trimming.

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Bookmark, Id, Move, Position, Term};
use tokio_postgres::Row;

use super::Postgres;
use super::connections::{Lane, only};
use super::statement::{Columns, Value, statement};
use crate::store::{CursorState, CursorStore, Oldest};
use crate::{Entry, Parked, Result};

impl CursorStore for Postgres {
    async fn cursor(&self, stream: &Name, cursor: &Name) -> Result<CursorState> {
        let read = statement!(
            "SELECT (SELECT bookmark::text FROM plimsoll.bookmarks WHERE stream = $1 AND name = $2), trimmed, plimsoll.now_ms()
             FROM plimsoll.progress WHERE stream = $1",
            self.stream(stream).await?.key,
            cursor
        );
        let row = self.0.connections.one(Lane::Data, read).await?;
        Ok(CursorState::new(row.json(0)?, row.column(1)?, row.column(2)?))
    }

    async fn replace_cursor(
        &self,
        stream: &Name,
        cursor: &Name,
        old: Option<Bookmark>,
        new: Option<Bookmark>,
    ) -> Result<bool> {
        let replace = statement!(
            "SELECT plimsoll.replace_cursor($1, $2, nullif($3::jsonb, 'null'), nullif($4::jsonb, 'null'))",
            self.stream(stream).await?.key,
            cursor,
            Value::json(&old)?,
            Value::json(&new)?
        );
        self.0.connections.one(Lane::Members, replace).await?.column(0)
    }

    async fn renew_cursor(&self, stream: &Name, cursor: &Name, term: Term, keep: bool) -> Result<bool> {
        let sql = if keep {
            "UPDATE plimsoll.cursor_leases SET renewed_ms = plimsoll.now_ms()
             WHERE stream = $1 AND name = $2 AND term = $3 RETURNING term"
        } else {
            "DELETE FROM plimsoll.cursor_leases WHERE stream = $1 AND name = $2 AND term = $3 RETURNING term"
        };
        let renew = statement!(sql, self.stream(stream).await?.key, cursor, term);
        Ok(!self.0.connections.run(Lane::Members, renew).await?.is_empty())
    }

    async fn move_cursor(&self, stream: &Name, cursor: &Name, step: Move) -> Result<bool> {
        let key = self.stream(stream).await?.key;
        let pass = statement!(
            "SELECT plimsoll.move_cursor($1, $2, $3, $4, $5)",
            key,
            cursor,
            step.term,
            step.from,
            step.to
        );
        self.0.connections.one(Lane::Data, pass).await?.column(0)
    }

    async fn park(
        &self,
        stream: &Name,
        cursor: &Name,
        term: Term,
        Parked { entry, error }: Parked,
    ) -> Result<bool> {
        let park = statement!(
            "INSERT INTO plimsoll.parked SELECT stream, name, $4, $5, $6, $7, $8 FROM plimsoll.cursors
             WHERE stream = $1 AND name = $2 AND term = $3 FOR KEY SHARE
             ON CONFLICT (stream, cursor, id) DO UPDATE SET error = excluded.error RETURNING id",
            self.stream(stream).await?.key,
            cursor,
            term,
            entry.id,
            entry.incarnation,
            &entry.writer,
            Some(entry.data),
            error
        );
        Ok(!self.0.connections.run(Lane::Data, park).await?.is_empty())
    }

    async fn parked(&self, stream: &Name, cursor: &Name, limit: u32) -> Result<Vec<Parked>> {
        let read = statement!(
            "SELECT id, writer, incarnation, data, error FROM plimsoll.parked
             WHERE stream = $1 AND cursor = $2 ORDER BY abs(id) LIMIT $3",
            self.stream(stream).await?.key,
            cursor,
            limit
        );
        let parked = |row: &Row| {
            Ok(Parked::new(
                Entry::new(row.column(0)?, row.column(1)?, row.column(2)?, row.column(3)?),
                row.column(4)?,
            ))
        };
        self.0.connections.run(Lane::Data, read).await?.iter().map(parked).collect()
    }

    async fn unpark(&self, stream: &Name, cursor: &Name, id: Id) -> Result<bool> {
        let delete = "DELETE FROM plimsoll.parked WHERE stream = $1 AND cursor = $2 AND id = $3 RETURNING id";
        let delete = statement!(delete, self.stream(stream).await?.key, cursor, id);
        Ok(!self.0.connections.run(Lane::Data, delete).await?.is_empty())
    }

    async fn oldest(&self, stream: &Name, through: Position, limit: u32) -> Result<Oldest> {
        let key = self.stream(stream).await?.key;
        let statements = [
            statement!("SELECT * FROM plimsoll.oldest($1, $2, $3)", key, through, limit),
            statement!("SELECT name, position FROM plimsoll.cursors WHERE stream = $1", key),
            statement!(
                "SELECT source IS NULL OR time_column IS NOT NULL, plimsoll.now_ms() FROM plimsoll.streams WHERE key = $1",
                key
            ),
        ];
        let [entries, cursors, stream] = self.0.connections.run_all(Lane::Data, statements).await?.rows;
        let stream = only(stream)?;
        let entries =
            entries.iter().map(|row| Ok((row.column(0)?, row.nullable(1)?))).collect::<Result<_>>()?;
        let cursors =
            cursors.iter().map(|row| Ok((row.column(0)?, row.column(1)?))).collect::<Result<_>>()?;
        Ok(Oldest::new(entries, cursors, stream.column(0)?, stream.column(1)?))
    }

    async fn trim(&self, stream: &Name, through: Id, force: bool) -> Result<Option<u64>> {
        let trim =
            statement!("SELECT plimsoll.trim($1, $2, $3)", self.stream(stream).await?.key, through, force);
        self.0.connections.one(Lane::Data, trim).await?.nullable(0)
    }
}
