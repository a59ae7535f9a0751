//! The ground truth: what really happened in the database, in plain integers. Nothing here calls `spec`.

use plimsoll_spec::stream::Incarnation;

use crate::stream::Who;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::stream) struct Ledger {
    /// The last value handed out.
    pub sequence: u64,
    /// The last value that would survive a crash.
    pub durable: u64,
    /// The committed IDs, rising, each with its writer.
    pub rows: Vec<(u64, Incarnation)>,
    /// The committed IDs whose writer was told only that their write had ended.
    pub untold: Vec<u64>,
    /// Every writer that ever joined, oldest first.
    pub tenants: Vec<Tenant>,
    /// The latest committed ID under the ordering key, and the first commit that came below it.
    pub last_keyed: u64,
    pub out_of_key_order: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::stream) struct Tenant {
    pub incarnation: Incarnation,
    pub owner: Who,
    /// The process whose name it bears.
    pub name: Who,
    /// It has left, or was evicted.
    pub removed: bool,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            sequence: 1,
            durable: 1,
            rows: Vec::new(),
            untold: Vec::new(),
            tenants: Vec::new(),
            last_keyed: 0,
            out_of_key_order: None,
        }
    }

    pub fn commit(&mut self, writer: Incarnation, ids: &[u64], keyed: bool) {
        for &id in ids {
            self.rows.insert(self.rows_through(id).len(), (id, writer));
            if keyed && id < self.last_keyed {
                self.out_of_key_order.get_or_insert(id);
            } else if keyed {
                self.last_keyed = id;
            }
        }
    }

    pub fn rows_through(&self, position: u64) -> &[(u64, Incarnation)] {
        &self.rows[..self.rows.partition_point(|&(id, _)| id <= position)]
    }

    /// The highest committed ID, or the stream's start.
    pub fn last_committed(&self) -> u64 {
        self.rows.last().map_or(1, |&(id, _)| id)
    }

    pub fn tenant(&self, incarnation: Incarnation) -> Option<&Tenant> {
        let place = self.tenants.binary_search_by_key(&incarnation, |tenant| tenant.incarnation);
        place.ok().map(|place| &self.tenants[place])
    }

    pub fn is_member(&self, incarnation: Incarnation) -> bool {
        self.tenant(incarnation).is_some_and(|tenant| !tenant.removed)
    }

    pub fn members(&self) -> impl Iterator<Item = &Tenant> {
        self.tenants.iter().filter(|tenant| !tenant.removed)
    }
}
