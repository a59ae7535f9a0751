//! Rooms that were exported from Synapse. `PLIMSOLL_SYNAPSE_DATA` names the folder that has them under `fixtures`.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use plimsoll_spec::room::{Delta, Forest, Group};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// One exported room.
pub struct Exported {
    /// Its folder's name.
    pub name: String,
    /// What Synapse and the official compressor made of it.
    pub figures: Value,
}

impl Exported {
    /// Every room.
    pub fn all() -> Vec<Self> {
        let figures: Value =
            serde_json::from_slice(&std::fs::read(data("fixtures/figures.json")).unwrap()).unwrap();
        let rooms = figures["rooms"].as_object().unwrap();
        assert!(rooms.len() >= 4);
        rooms.iter().map(|(name, figures)| Self { name: name.clone(), figures: figures.clone() }).collect()
    }

    /// One of its figures.
    pub fn figure(&self, name: &str) -> usize {
        self.figures[name].as_u64().unwrap() as usize
    }

    /// One of its files, unpacked.
    pub fn text(&self, file: &str) -> String {
        let (packed, mut text) =
            (std::fs::read(data(format!("fixtures/{}/{file}.gz", self.name))).unwrap(), String::new());
        flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut text).unwrap();
        text
    }

    /// The rows of one of its tables.
    pub fn table<T: DeserializeOwned>(&self, name: &str) -> Vec<T> {
        csv::Reader::from_reader(self.text(&format!("{name}.csv")).as_bytes())
            .deserialize()
            .map(Result::unwrap)
            .collect()
    }

    /// Each event's ID, the group after it, and its depth.
    pub fn events(&self) -> Vec<(String, Group, usize)> {
        let rows = self.table::<(String, u64, u64, usize)>("event_to_state_groups");
        rows.into_iter().map(|(event, group, _, depth)| (event, Group(group), depth)).collect()
    }

    /// Its state groups, as Synapse stored them.
    pub fn forest(&self) -> Forest<(String, String), String> {
        let parents = BTreeMap::from_iter(self.table::<(u64, u64)>("state_group_edges"));
        let groups = self.table::<(u64, String, String)>("state_groups");
        let mut rows: BTreeMap<_, _> = groups.into_iter().map(|(group, ..)| (group, Vec::new())).collect();
        for (group, _, kind, key, event) in
            self.table::<(u64, String, String, String, String)>("state_groups_state")
        {
            rows.get_mut(&group).unwrap().push(((kind, key), event));
        }
        let mut forest = Forest::default();
        for (group, rows) in rows {
            let delta = Delta {
                parent: parents.get(&group).copied().map(Group),
                rows: rows.into_iter().collect(),
                clock: 0,
            };
            forest.insert(Group(group), delta).unwrap();
        }
        forest
    }
}

/// A file of the data from Synapse.
pub fn data(file: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("FOUND_PLIMSOLL_SYNAPSE_DATA")).join(file)
}
