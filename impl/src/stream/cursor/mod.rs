//! A reader's place in a stream, kept in the store under a name.

use std::fmt;
use std::sync::Arc;

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Position, Scan};
use tokio::sync::watch;

use super::store::Store;
use crate::{Entries, Error, Reader, Result};

/// A durable cursor. It moves only when you [`ack`](Self::ack), so after a crash a consumer gets again what
/// it had not acknowledged, and misses nothing.
///
/// ```
/// # use plimsoll::StreamExt;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let db = plimsoll::open(folder.path().join("db")).await?;
/// # db.writer("orders", "api-1").await?.append("order placed").await?;
/// let cursor = db.reader("orders").await?.cursor("mailer").await?;
/// let mut entries = cursor.subscribe();
/// while let Some(entry) = entries.next().await.transpose()? {
///     // Send the mail, and only then:
///     cursor.ack(entry.id).await?;
/// #   break;
/// }
/// # Ok(()) }
/// ```
pub struct Cursor<S> {
    reader: Reader<S>,
    name: Name,
    stored: Arc<watch::Sender<Scan>>,
}

impl<S: Store> Cursor<S> {
    pub(super) async fn open(reader: Reader<S>, name: Name) -> Result<Self> {
        let stored = Arc::new(watch::Sender::new(Scan::after(Position::BEGINNING)));
        let this = Self { reader, name, stored };
        this.ack(Position::BEGINNING).await?;
        Ok(this)
    }

    /// Everything at or before this position has been acknowledged.
    pub fn position(&self) -> Position {
        self.stored.borrow().position()
    }

    /// The entries beyond [`position`](Self::position), now and as they are persisted.
    pub fn subscribe(&self) -> Entries {
        self.reader.subscribe(self.position())
    }

    /// Durably acknowledges everything at or before `position`. The cursor never moves back.
    ///
    /// A position beyond persisted upto is refused, because entries could still appear behind it.
    pub async fn ack(&self, position: impl Into<Position>) -> Result<()> {
        let (position, driver) = (position.into(), &self.reader.driver);
        self.reader.scan(position)?;
        let is_beyond = |upto| Scan::after(upto).plan(position).is_some();
        if is_beyond(self.reader.upto()) && is_beyond(self.reader.refresh().await?) {
            let (name, upto) = (&self.name, self.reader.upto());
            return Err(Error::Invalid(format!(
                "cursor {name} cannot move to {position}: the stream is persisted up to {upto}"
            )));
        }
        let stored = driver.store.pass_cursor(&driver.stream, &self.name, position).await?;
        self.stored.send_modify(|scan| scan.pass(stored));
        Ok(())
    }
}

impl<S> Clone for Cursor<S> {
    fn clone(&self) -> Self {
        Self { reader: self.reader.clone(), name: self.name.clone(), stored: self.stored.clone() }
    }
}

impl<S> fmt::Debug for Cursor<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").field("name", &self.name).field("stored", &*self.stored.borrow()).finish()
    }
}
