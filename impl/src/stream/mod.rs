//! Drives `plimsoll_spec::stream` on tokio.
//!
//! A `node` tracks persisted upto. To `write` and to `read` are the ways to use one, and a `cursor` is a reader's
//! durable place. Nodes learn of each other from the `store`, and sooner from the `bus`.

mod admin;
mod batcher;
pub mod bus;
mod cursor;
mod node;
mod read;
mod status;
pub mod store;
mod write;

pub use cursor::{Acknowledgement, Cursor, Parked, Relay};
pub use read::entry::{Batch, Entries, Entry};
pub use read::reader::Reader;
pub use read::trim::Trimmed;
pub use status::{Blocker, CursorStatus, StreamStatus, WriterStatus};
pub use write::keys::Keys;
pub use write::limits::{MAX_ENTRY_BYTES, MAX_IDS_PER_WRITE};
pub use write::pending::Receipt;
pub use write::reservation::Reservation;
pub use write::writer::Writer;
