//! Drives `plimsoll_spec::stream` on tokio. The `driver` owns a node; everything else feeds it inputs and
//! performs its effects.

mod admin;
mod batcher;
pub mod bus;
#[cfg(feature = "conformance")]
pub mod conformance;
mod cursor;
mod driver;
mod entry;
mod keys;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod marks;
mod membership;
mod metrics;
mod pace;
mod pending;
#[cfg(feature = "postgres")]
pub mod postgres;
mod read_ahead;
mod reader;
mod recorder;
mod reservation;
#[cfg(all(feature = "room", any(feature = "sqlite", feature = "postgres")))]
pub mod script;
#[cfg(feature = "sqlite")]
pub mod sqlite;
mod status;
pub mod store;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod table;
mod trim;
mod upkeep;
mod writer;

pub use cursor::{Cursor, Parked, Relay};
pub use entry::{Batch, Entries, Entry, MAX_ENTRY_BYTES};
pub use keys::Keys;
pub use pending::Receipt;
pub use reader::Reader;
pub use reservation::Reservation;
pub use status::{Blocker, CursorStatus, StreamStatus, WriterStatus};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use table::Table;
pub use trim::Trimmed;
pub use writer::{MAX_IDS_PER_WRITE, Writer};
