//! Measuring and shrinking Synapse's state groups, by `plimsoll_spec::room::Plan`.
//!
//! Synapse caches each group's state for good, and may come back to any group that exists. So a group is stored anew
//! or removed whole, and its state is never changed.

mod compress;
mod forest;
mod orphans;
pub(crate) mod outline;
mod report;

pub use compress::Compressed;
pub use orphans::Orphans;
pub use report::{Report, RoomReport};

use crate::Result;
use crate::database::{Repair, values};

impl Repair {
    /// The rooms that have state groups, from the one with the most.
    pub async fn rooms(&self) -> Result<Vec<String>> {
        let read = "SELECT room_id FROM state_groups GROUP BY room_id ORDER BY count(*) DESC, room_id";
        self.database.rows(read, &[], |row| Ok(row.text(0)?.to_owned())).await
    }

    /// In rising order.
    pub(crate) async fn groups_of(&self, room: &str) -> Result<Vec<i64>> {
        let mut groups = self
            .database
            .rows("SELECT id FROM state_groups WHERE room_id = $1", values![room], |row| row.number(0))
            .await?;
        groups.sort_unstable();
        Ok(groups)
    }

    pub(crate) async fn has_room(&self, room: &str) -> Result<bool> {
        self.database.exists("SELECT 1 FROM rooms WHERE room_id = $1", values![room]).await
    }
}

fn group(id: i64) -> plimsoll_spec::room::Group {
    plimsoll_spec::room::Group(id.cast_unsigned())
}

fn ids(groups: impl IntoIterator<Item = plimsoll_spec::room::Group>) -> Vec<i64> {
    groups.into_iter().map(|group| group.0.cast_signed()).collect()
}
