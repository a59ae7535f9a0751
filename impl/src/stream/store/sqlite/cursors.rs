//! Durable cursors, parked entries and trimming.

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Bookmark, Id, Move, Position, Term};

use super::Sqlite;
use crate::store::{CursorState, CursorStore, Oldest};
use crate::{Parked, Result};

impl CursorStore for Sqlite {
    async fn cursor(&self, stream: &Name, cursor: &Name) -> Result<CursorState> {
        let cursor = cursor.clone();
        self.read(stream, move |row| row.cursor_state(&cursor)).await
    }

    async fn replace_cursor(
        &self,
        stream: &Name,
        cursor: &Name,
        old: Option<Bookmark>,
        new: Option<Bookmark>,
    ) -> Result<bool> {
        let cursor = cursor.clone();
        self.write(stream, move |row| row.replace_cursor(&cursor, old, new)).await
    }

    async fn renew_cursor(&self, stream: &Name, cursor: &Name, term: Term, keep: bool) -> Result<bool> {
        let cursor = cursor.clone();
        self.write(stream, move |row| row.renew_cursor(&cursor, term, keep)).await
    }

    async fn move_cursor(&self, stream: &Name, cursor: &Name, step: Move) -> Result<bool> {
        let cursor = cursor.clone();
        self.write(stream, move |row| row.move_cursor(&cursor, step)).await
    }

    async fn park(&self, stream: &Name, cursor: &Name, term: Term, parked: Parked) -> Result<bool> {
        let cursor = cursor.clone();
        self.write(stream, move |row| row.park(&cursor, term, &parked)).await
    }

    async fn parked(&self, stream: &Name, cursor: &Name, limit: u32) -> Result<Vec<Parked>> {
        let cursor = cursor.clone();
        self.read(stream, move |row| row.parked(&cursor, limit)).await
    }

    async fn unpark(&self, stream: &Name, cursor: &Name, id: Id) -> Result<bool> {
        let cursor = cursor.clone();
        self.write(stream, move |row| row.unpark(&cursor, id)).await
    }

    async fn oldest(&self, stream: &Name, through: Position, limit: u32) -> Result<Oldest> {
        self.read(stream, move |row| row.oldest(through, limit)).await
    }

    async fn trim(&self, stream: &Name, through: Id, force: bool) -> Result<Option<u64>> {
        self.write(stream, move |row| row.trim(through, force)).await
    }

    async fn forget_keys(&self, stream: &Name, limit: u32) -> Result<u64> {
        self.write(stream, move |row| row.forget_keys(limit)).await
    }
}
