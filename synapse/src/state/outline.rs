//! Groups without their rows: which of them nothing needs, and removing those.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_spec::room::{Delta, Forest, Group, Plan, Rows, Step, Unused};

use super::forest::forest_of;
use super::{group, ids};
use crate::database::{Repair, values};
use crate::{Error, Result};

const GROUPS_AT_ONCE: usize = 2000;
const MOST_REMOVED_AT_ONCE: usize = 500;

pub struct Outline {
    pub forest: Forest<(), ()>,
    /// Those that an event uses, that are in flight, or that have a child elsewhere.
    pub used: BTreeSet<Group>,
}

impl Outline {
    /// The groups that none which is used or `spared` rests on, children first.
    pub fn unneeded(&self, spared: impl Fn(i64) -> bool) -> Vec<i64> {
        let survives = |group: Group| self.used.contains(&group) || spared(group.0.cast_signed());
        ids(Plan::purge(&self.forest, survives, Unused::Keep).steps().iter().flat_map(Step::groups))
    }
}

impl Repair {
    /// `groups` must be in rising order.
    pub(crate) async fn outline(&self, groups: &[i64]) -> Result<Outline> {
        let (mut parents, mut used) = (BTreeMap::new(), BTreeSet::new());
        for page in groups.chunks(GROUPS_AT_ONCE) {
            let read = async { Ok((self.parents_of(page).await?, self.in_use(page, groups).await?)) };
            let (more_parents, more_used) = self.snapshot(read).await?;
            parents.extend(more_parents);
            used.extend(more_used.into_iter().map(group));
        }
        let delta = |id: &i64| {
            let parent =
                parents.get(id).filter(|parent| groups.binary_search(parent).is_ok()).copied().map(group);
            (group(*id), Delta { parent, rows: Rows::default(), clock: 0 })
        };
        Ok(Outline { forest: forest_of(groups.iter().map(delta))?, used })
    }

    /// How many of the first of `groups`, which are in falling order, have about `rows` rows. At least one.
    pub(crate) async fn batch_of(&self, groups: &[i64], rows: u32) -> Result<usize> {
        let groups = &groups[..groups.len().min(MOST_REMOVED_AT_ONCE).min(rows as usize)];
        let find = "SELECT state_group FROM state_groups_state WHERE state_group IN $1 ORDER BY state_group DESC LIMIT 1 OFFSET $2";
        let too_far = self.snapshot(self.database.number(find, values![groups, i64::from(rows)])).await?;
        Ok(groups.iter().take_while(|&&id| Some(id) > too_far).count().max(1).min(groups.len()))
    }

    /// In a transaction, removes `groups` unless one has come into use. Returns how many rows of state they had.
    ///
    /// Synapse locks a group's row before it gives it a child or marks it as in flight, and clears that mark only
    /// once the event is stored. So after this lock, the marks and then the events tell all.
    pub(crate) async fn remove(&self, groups: &[i64]) -> Result<u64> {
        self.lock("SELECT 1 FROM state_groups WHERE id IN $1", "FOR UPDATE", values![groups]).await?;
        let mut sorted = groups.to_vec();
        sorted.sort_unstable();
        if !self.in_use(groups, &sorted).await?.is_empty() {
            return Err(Error::Contended);
        }
        let delete = async |table: &str, column: &str| {
            self.database.execute(&format!("DELETE FROM {table} WHERE {column} IN $1"), values![groups]).await
        };
        for table in ["state_group_edges", "state_groups_pending_deletion", "state_groups_persisting"] {
            delete(table, "state_group").await?;
        }
        delete("state_groups", "id").await?;
        delete("state_groups_state", "state_group").await
    }

    /// Those of `groups` that something needs which is not among `family`.
    async fn in_use(&self, groups: &[i64], family: &[i64]) -> Result<Vec<i64>> {
        let in_flight = "SELECT id FROM state_groups_persisting JOIN state_groups ON id = state_group WHERE state_group IN $1";
        let mut used = self.database.rows(in_flight, values![groups], |row| row.number(0)).await?;

        // One look for each group, however many events it has.
        let with_events = "SELECT (SELECT state_group FROM event_to_state_groups WHERE state_group = CAST(value->>0 AS bigint) LIMIT 1)
                           FROM json_each($1)";
        let each = serde_json::json!(groups.as_chunks::<1>().0).to_string();
        used.extend(
            self.database
                .rows(with_events, values![&*each], |row| row.nullable(0))
                .await?
                .into_iter()
                .flatten(),
        );

        let children =
            "SELECT prev_state_group, state_group FROM state_group_edges WHERE prev_state_group IN $1";
        let edges =
            self.database.rows(children, values![groups], |row| Ok((row.number(0)?, row.number(1)?))).await?;
        used.extend(
            edges
                .into_iter()
                .filter(|(_, child)| family.binary_search(child).is_err())
                .map(|(parent, _)| parent),
        );
        Ok(used)
    }
}
