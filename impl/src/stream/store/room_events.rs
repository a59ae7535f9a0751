//! The events of rooms, as entries of their stream. A reader that saw only the log would pass them in silence.
//!
//! This needs no feature, since another program may have put rooms on the stream.

use plimsoll_spec::stream::{Id, Page, Position};

use super::{Fetched, Limit};
use crate::Result;

/// An event may have 64 KiB, and PostgreSQL sends every row that it is asked for.
pub const MOST_EVENTS: usize = 256;

/// How far to read events. Those beyond a cut in the `others` belong to a later page.
pub fn through(page: Page, others: &Fetched) -> Position {
    others.cut_at.map_or(page.through, Id::position)
}

/// The limit for a page's events.
pub fn limit(page: Limit) -> Limit {
    Limit { entries: page.entries.min(MOST_EVENTS), ..page }
}

/// One page of the `others` and the `events`. It ends where either has stopped.
pub fn merge(others: Fetched, events: Fetched, limit: Limit) -> Result<Fetched> {
    if events.entries.is_empty() {
        return Ok(others);
    }
    let end = others.cut_at.into_iter().chain(events.cut_at).min();
    let mut entries = others.entries;
    entries.extend(events.entries);
    entries.retain(|entry| end.is_none_or(|end| entry.id <= end));
    entries.sort_by_key(|entry| entry.id);
    Ok(Fetched { trimmed: others.trimmed, ..Fetched::of_source(limit, entries.into_iter().map(Ok), end)? })
}
