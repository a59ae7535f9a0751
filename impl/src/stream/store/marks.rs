//! How far a store's handle has seen each stream come.

use std::collections::HashMap;

use parking_lot::Mutex;
use plimsoll_spec::Name;
use plimsoll_spec::stream::Watermark;

#[derive(Debug, Default)]
pub(crate) struct Marks(Mutex<HashMap<Name, Watermark>>);

impl Marks {
    /// Take this before a read, and check the read against it.
    pub fn of(&self, stream: &Name) -> Option<Watermark> {
        self.0.lock().get(stream).copied()
    }

    pub fn raise(&self, stream: &Name, mark: Watermark) {
        self.0.lock().entry(stream.clone()).or_insert(mark).raise(mark);
    }

    /// For the handle that has just begun a new history.
    pub fn forget(&self, stream: &Name) {
        self.0.lock().remove(stream);
    }
}
