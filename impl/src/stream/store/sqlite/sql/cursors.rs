//! The statements on durable cursors and their parked entries.

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Bookmark, Id, Incarnation, Lease, Millis, Move, Position, Term, Told};
use rusqlite::{Row, params};

use super::{StreamRow, id, name, now, select};
use crate::store::CursorState;
use crate::{Entry, Parked, Result};

impl StreamRow<'_> {
    pub fn cursors(&self) -> Result<Vec<(Name, Bookmark, u64)>> {
        let all = "SELECT position, term, renewed_ms, lease_ms, name,
                          (SELECT count(*) FROM plimsoll_parked WHERE stream = ?1 AND cursor = name)
                   FROM plimsoll_cursors WHERE stream = ?1 ORDER BY name";
        select(self.connection, all, [self.key], |row| Ok((name(row, 4)?, bookmark(row)?, row.get(5)?)))
    }

    pub fn cursor(&self, cursor: &Name) -> Result<Option<Bookmark>> {
        let one =
            "SELECT position, term, renewed_ms, lease_ms FROM plimsoll_cursors WHERE stream = ? AND name = ?";
        Ok(select(self.connection, one, params![self.key, cursor.as_str()], bookmark)?.pop())
    }

    pub fn cursor_state(&self, cursor: &Name) -> Result<CursorState> {
        let read = "SELECT told FROM plimsoll_cursors WHERE stream = ? AND name = ?";
        let told = select(self.connection, read, params![self.key, cursor.as_str()], |row| Ok(row.get(0)?))?;
        let mut state = CursorState::new(self.cursor(cursor)?, self.trimmed, now());
        state.told = Told::new(told.first().copied().unwrap_or(0));
        state.removals =
            self.removals_beyond(state.bookmark.map_or(Position::BEGINNING, |stored| stored.position))?;
        Ok(state)
    }

    pub fn replace_cursor(
        &self,
        cursor: &Name,
        old: Option<Bookmark>,
        new: Option<Bookmark>,
    ) -> Result<bool> {
        let state = self.cursor_state(cursor)?;
        if !Bookmark::may_replace(state.bookmark, old, new, self.trimmed) {
            return Ok(false);
        }
        if new.is_none() {
            let key = params![self.key, cursor.as_str()];
            self.execute("DELETE FROM plimsoll_cursors WHERE stream = ? AND name = ?", key)?;
            self.execute("DELETE FROM plimsoll_parked WHERE stream = ? AND cursor = ?", key)?;
        }
        self.save_cursor(cursor, new)?;
        if let Some(new) = new {
            let told = state.told.after(new, &self.removals_beyond(Position::BEGINNING)?);
            let tell = "UPDATE plimsoll_cursors SET told = ? WHERE stream = ? AND name = ?";
            self.execute(tell, params![told.get(), self.key, cursor.as_str()])?;
        }
        Ok(true)
    }

    pub fn renew_cursor(&self, cursor: &Name, term: Term, keep: bool) -> Result<bool> {
        let held = self.cursor(cursor)?.filter(|stored| stored.term == term && stored.lease.is_some());
        let renew = |held: Bookmark| Bookmark {
            lease: held.lease.filter(|_| keep).map(|lease| Lease { renewed: now(), ..lease }),
            ..held
        };
        self.save_cursor(cursor, held.map(renew))
    }

    pub fn move_cursor(&self, cursor: &Name, step: Move) -> Result<bool> {
        self.save_cursor(cursor, self.cursor(cursor)?.and_then(|stored| stored.after(step)))
    }

    pub fn park(&self, cursor: &Name, term: Term, Parked { entry, error }: &Parked) -> Result<bool> {
        let park =
            "INSERT OR REPLACE INTO plimsoll_parked (stream, cursor, id, incarnation, writer, data, error)
                    SELECT stream, name, ?, ?, ?, ?, ? FROM plimsoll_cursors
                    WHERE stream = ? AND name = ? AND term = ?";
        let (id, writer, name) = (entry.id.get(), entry.incarnation.get(), entry.writer.as_str());
        Ok(self.execute(
            park,
            params![id, writer, name, entry.data, error, self.key, cursor.as_str(), term.get()],
        )? > 0)
    }

    pub fn parked(&self, cursor: &Name, limit: u32) -> Result<Vec<Parked>> {
        let read = "SELECT id, writer, incarnation, data, error FROM plimsoll_parked
                    WHERE stream = ? AND cursor = ? ORDER BY abs(id) LIMIT ?";
        select(self.connection, read, params![self.key, cursor.as_str(), limit], |row| {
            let entry = Entry::new(id(row, 0)?, name(row, 1)?, Incarnation::new(row.get(2)?), row.get(3)?);
            Ok(Parked::new(entry, row.get(4)?))
        })
    }

    pub fn unpark(&self, cursor: &Name, id: Id) -> Result<bool> {
        let delete = "DELETE FROM plimsoll_parked WHERE stream = ? AND cursor = ? AND id = ?";
        Ok(self.execute(delete, params![self.key, cursor.as_str(), id.get()])? > 0)
    }

    /// False if there is nothing to save.
    fn save_cursor(&self, cursor: &Name, bookmark: Option<Bookmark>) -> Result<bool> {
        let Some(Bookmark { position, term, lease }) = bookmark else { return Ok(false) };
        let (renewed, length) = lease.map(|lease| (lease.renewed.get(), lease.length.get())).unzip();
        let save = "INSERT INTO plimsoll_cursors (stream, name, position, term, renewed_ms, lease_ms) VALUES (?, ?, ?3, ?4, ?5, ?6)
                    ON CONFLICT DO UPDATE SET position = ?3, term = ?4, renewed_ms = ?5, lease_ms = ?6";
        self.execute(save, params![self.key, cursor.as_str(), position.get(), term.get(), renewed, length])
            .map(|_| true)
    }
}

fn bookmark(row: &Row) -> Result<Bookmark> {
    let lease = row.get::<_, Option<u64>>(2)?.zip(row.get(3)?);
    Ok(Bookmark {
        position: Position::new(row.get(0)?),
        term: Term::new(row.get(1)?),
        lease: lease
            .map(|(renewed, length)| Lease { renewed: Millis::new(renewed), length: Millis::new(length) }),
    })
}
