//! Storing one room's states in fewer rows, beside a running Synapse.

use std::time::Duration;

use plimsoll_spec::room::{Forest, HopLimit, Plan, Step};
use serde::Serialize;

use super::forest::{Deltas, Texts, forest_of};
use super::{group, ids, now};
use crate::database::{Repair, Show, values};
use crate::{Error, Result};

const GROUPS_AT_ONCE: usize = 100;
const ROWS_AT_ONCE: usize = 20_000;
/// How often a plan is made anew because Synapse has spoilt it, and how often a step that met a lock is tried.
const TRIES: usize = 5;
/// An older mark was left by a process that died. Storing a group anew would do it no harm in any case.
const LONGEST_FLIGHT_MS: i64 = 3_600_000;

/// What compressing a room did, or would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Compressed {
    /// The room.
    pub room: String,
    /// Its groups.
    pub groups: usize,
    /// Their rows before,
    pub rows_before: usize,
    /// and after.
    pub rows_after: usize,
    /// The longest chain before,
    pub hops_before: usize,
    /// and after.
    pub hops_after: usize,
    /// False if it stopped short of groups that Synapse was using. Run it again later.
    pub is_complete: bool,
}

impl Repair {
    /// Compresses one room. It can be interrupted, and then goes on from what it finds.
    pub async fn compress(&self, room: &str, show: Show<'_>) -> Result<Compressed> {
        let mut first = None;
        for tries_left in (0..TRIES).rev() {
            let (mut groups, mut texts) = (self.groups_of(room).await?, Texts::default());
            if groups.is_empty() {
                return Err(Error::NoState(room.to_owned()));
            }
            self.refuse_if_purging(room).await?;
            // A group that is in flight is left alone, and with it all that are newer.
            let in_flight = self.lowest_in_flight(room).await?;
            groups.retain(|&id| in_flight.is_none_or(|lowest| id < lowest));
            let mut forest = match self.load(&groups, &mut texts, show).await {
                // Synapse's own purge may have come between two pages.
                Err(Error::Damaged(_)) if tries_left == TRIES - 1 => continue,
                forest => forest?,
            };
            let (rows_before, hops_before) = *first.get_or_insert((forest.rows(), forest.longest_chain()));

            let plan = Plan::compress(&forest, HopLimit::default()).in_batches(&forest, ROWS_AT_ONCE);
            let is_done = self.follow(room, plan, &mut forest, &mut texts, show).await?;
            if is_done || tries_left == 0 {
                let (groups, rows_after, hops_after) =
                    (forest.groups().len(), forest.rows(), forest.longest_chain());
                let is_complete = is_done && in_flight.is_none();
                return Ok(Compressed {
                    room: room.to_owned(),
                    groups,
                    rows_before,
                    rows_after,
                    hops_before,
                    hops_after,
                    is_complete,
                });
            }
        }
        Err(Error::Contended)
    }

    /// A mark lasts for one write, so this waits a little for a moment without any.
    async fn lowest_in_flight(&self, room: &str) -> Result<Option<i64>> {
        let find = "SELECT min(id) FROM state_groups_persisting JOIN state_groups ON id = state_group WHERE room_id = $1 AND inserted_ts > $2";
        let mut lowest = None;
        for _ in (0..40).filter(|_| self.database.is_postgres()) {
            lowest = self.database.number(find, values![room, now() - LONGEST_FLIGHT_MS]).await?;
            if lowest.is_none() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(lowest)
    }

    async fn load(&self, groups: &[i64], texts: &mut Texts, show: Show<'_>) -> Result<Forest<u32, u32>> {
        let mut deltas = Deltas::new();
        for page in groups.chunks(GROUPS_AT_ONCE) {
            show("reading groups", deltas.len() as u64, groups.len() as u64);
            deltas.extend(self.snapshot(self.deltas_of(page, texts)).await?);
        }
        forest_of(deltas)
    }

    /// Makes each step in `forest`, and in the database unless this is a dry run. False if the plan no longer holds.
    async fn follow(
        &self,
        room: &str,
        mut plan: Plan<u32, u32>,
        forest: &mut Forest<u32, u32>,
        texts: &mut Texts,
        show: Show<'_>,
    ) -> Result<bool> {
        let (total, mut tries) = (plan.steps().len(), 0);
        while let Some(step) = plan.steps().front().cloned() {
            if self.applies {
                show("rewriting groups", (total - plan.steps().len()) as u64, total as u64);
                let late =
                    "SELECT id, (SELECT min(prev_state_group) FROM state_group_edges WHERE state_group = id)
                            FROM state_groups WHERE room_id = $1 AND id > $2 ORDER BY id";
                let known = ids(plan.last_known());
                let late = self
                    .database
                    .rows(late, values![room, known[0]], |row| Ok((row.number(0)?, row.nullable(1)?)))
                    .await?;
                late.into_iter().for_each(|(id, parent)| plan.admit(group(id), parent.map(group)));
                if !plan.still_holds() {
                    return Ok(false);
                }
                match self.transact(self.rewrite(room, &step, texts)).await {
                    Err(Error::Contended) if tries == TRIES => return Ok(false),
                    Err(Error::Contended) => {
                        tries += 1;
                        continue;
                    }
                    result => result?,
                }
            }
            forest.apply(&step);
            plan.advance();
            tries = 0;
        }
        Ok(true)
    }

    /// It reads each state from the tables before and after, and fails unless they agree.
    async fn rewrite(&self, room: &str, step: &Step<u32, u32>, texts: &mut Texts) -> Result<()> {
        self.refuse_if_purging(room).await?;
        let (database, groups) = (&self.database, ids(step.groups()));
        let mut involved =
            [groups.clone(), ids(step.rewrites.values().filter_map(|delta| delta.parent))].concat();
        involved.extend(self.parents_of(&groups).await?.into_values());
        involved.sort_unstable();
        involved.dedup();
        // Synapse's purge works from an older snapshot, which would not show a new child. Only an update of the
        // parent's row makes it begin again. This one changes no key, so it lets Synapse's writers by.
        let locked = database
            .execute("UPDATE state_groups SET event_id = event_id WHERE id IN $1", values![&involved])
            .await?;
        let in_flight = "SELECT 1 FROM state_groups_persisting WHERE state_group IN $1 AND inserted_ts > $2";
        if locked != involved.len() as u64
            || database.is_postgres()
                && database.exists(in_flight, values![&groups, now() - LONGEST_FLIGHT_MS]).await?
        {
            return Err(Error::Contended);
        }
        let mut known = Deltas::new();
        let before = self.chains_of(&groups, &mut known, texts).await?;

        let (mut edges, mut rows) = (Vec::new(), Vec::new());
        for (group, delta) in &step.rewrites {
            edges.extend(delta.parent.map(|parent| [group.0, parent.0]));
            rows.extend(
                delta
                    .rows
                    .iter()
                    .map(|row| texts.row(row))
                    .map(|[kind, key, event]| (group.0, kind, key, event)),
            );
            known.remove(group);
        }
        let [edges, rows] = [serde_json::json!(edges), serde_json::json!(rows)].map(|list| list.to_string());
        for table in ["state_groups_state", "state_group_edges"] {
            database
                .execute(&format!("DELETE FROM {table} WHERE state_group IN $1"), values![&groups])
                .await?;
        }
        let insert = "INSERT INTO state_group_edges (state_group, prev_state_group)
                      SELECT CAST(value->>0 AS bigint), CAST(value->>1 AS bigint) FROM json_each($1)";
        database.execute(insert, values![&*edges]).await?;
        let insert = "INSERT INTO state_groups_state (state_group, room_id, type, state_key, event_id)
                      SELECT CAST(value->>0 AS bigint), $2, value->>1, value->>2, value->>3 FROM json_each($1)";
        database.execute(insert, values![&*rows, room]).await?;

        let after = self.chains_of(&groups, &mut known, texts).await?;
        match step.groups().find(|&group| before.state(group) != after.state(group)) {
            Some(group) => {
                Err(Error::Damaged(format!("the state of group {group} would have changed, so nothing was")))
            }
            None => Ok(()),
        }
    }
}
