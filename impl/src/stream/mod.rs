//! Drives `plimsoll_spec::stream` on tokio. The `driver` owns a node; everything else feeds it inputs and
//! performs its effects.

pub mod bus;
#[cfg(feature = "conformance")]
pub mod conformance;
mod cursor;
mod driver;
mod entry;
mod membership;
mod pending;
mod reader;
mod recorder;
mod reservation;
#[cfg(feature = "sqlite")]
pub mod sqlite;
mod status;
pub mod store;
mod upkeep;
mod writer;

pub use cursor::Cursor;
pub use entry::{Batch, Entries, Entry, MAX_ENTRY_BYTES};
pub use pending::Receipt;
pub use reader::Reader;
pub use reservation::Reservation;
pub use status::{Blocker, StreamStatus, WriterStatus};
pub use writer::{MAX_IDS_PER_WRITE, Writer};
