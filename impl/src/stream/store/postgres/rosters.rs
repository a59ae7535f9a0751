//! Reading and changing rosters. The polls and renewals of all streams share their statements.

use std::time::Duration;

use plimsoll_spec::Name;
use plimsoll_spec::stream::{
    Attempt, Change, Direction, Epoch, History, Incarnation, Lease, Member, Millis, Position, Roster,
    Watermark,
};
use serde::{Deserialize, Serialize};

use super::Stream;
use super::connections::{Answer, Connections, Lane};
use super::statement::{Columns, Statement, Value, statement};
use crate::store::marks::Marks;
use crate::stream::admin::no_such_stream;
use crate::stream::batcher::Batcher;
use crate::{Error, Result};

const MOST_STREAMS_AT_ONCE: usize = 4096;

pub struct Rosters {
    connections: Connections,
    reads: Batcher<i64, Option<Read>>,
    renewals: Batcher<Renewal, Option<Read>>,
    marks: Marks,
}

/// A row of the view `rosters`.
#[derive(Deserialize)]
#[serde(from = "RosterRow")]
pub struct Read {
    pub roster: Roster,
    pub now: Millis,
    lsn: Option<u64>,
}

#[derive(Deserialize)]
struct RosterRow {
    history: History,
    sign: i8,
    epoch: Epoch,
    seen: Position,
    lsn: Option<u64>,
    now: Millis,
    members: Vec<MemberRow>,
}

#[derive(Serialize, Deserialize)]
pub struct MemberRow {
    incarnation: Incarnation,
    name: Name,
    max: Position,
    renewed: Millis,
    length: Millis,
}

/// An element of the argument of `renew`.
#[derive(Clone, Copy, Serialize)]
struct Renewal {
    key: i64,
    incarnation: Incarnation,
    was_max: Position,
    max: Position,
    renewed: Millis,
    oldest_attempt: Attempt,
}

/// The argument of `change_members`.
#[derive(Serialize)]
struct Membership {
    was_epoch: Epoch,
    epoch: Epoch,
    history: History,
    removed: Vec<Removal>,
    added: Option<MemberRow>,
    /// The sequence must be at least here.
    reach: Position,
}

#[derive(Serialize)]
struct Removal {
    incarnation: Incarnation,
    /// The lease that ran out, if that is the reason.
    renewed: Option<Millis>,
}

impl Rosters {
    pub fn new(connections: Connections) -> Self {
        let (polling, renewing) = (connections.clone(), connections.clone());
        let reads = Batcher::new(
            |_| 1,
            MOST_STREAMS_AT_ONCE,
            move |keys: Vec<i64>| {
                let connections = polling.clone();
                async move { parse(&connections, connections.run_all(Lane::Upkeep, [read_all(keys)]).await?) }
            },
        );
        let renewals = Batcher::new(
            |_| 1,
            MOST_STREAMS_AT_ONCE,
            move |renewals| renew_all(renewing.clone(), Lane::Upkeep, renewals),
        );
        Self { connections, reads, renewals, marks: Marks::default() }
    }

    /// The nodes of many streams take a while to wake, and would otherwise make several batches of one poll.
    pub fn expect(&self, streams: usize) {
        let linger = Duration::from_millis((streams as u64 / 40).min(25));
        self.reads.linger(linger);
        self.renewals.linger(linger);
    }

    pub async fn read(&self, stream: &Stream) -> Result<Read> {
        self.watched(stream, self.reads.call(stream.key)).await
    }

    /// Its value may not be durable, so no node is told of it.
    pub async fn sequence(&self, stream: &Stream, lane: Lane) -> Result<Position> {
        let read = "SELECT plimsoll.value_of(sequence, sign) FROM plimsoll.streams
                    WHERE key = $1 AND set_config('lock_timeout', '1s', true) <> ''";
        let row = self.connections.run(lane, statement!(read, stream.key)).await?.pop();
        row.ok_or_else(|| no_such_stream(&stream.name))?.column(0)
    }

    /// Lets `spec` change a copy, and saves that if the roster has not moved on meanwhile.
    pub async fn change(&self, stream: &Stream, change: &Change) -> Result<(Incarnation, Roster)> {
        let begins_history = matches!(change, Change::NewHistory { .. });
        loop {
            let old = if begins_history {
                self.reads.call(stream.key).await?.ok_or_else(|| no_such_stream(&stream.name))?
            } else {
                self.read(stream).await?
            };
            // A new member's max token comes from this value. The value that is stored is read behind the fence.
            let mut sequence = old.roster.seen;
            if matches!(change, Change::Join { .. }) {
                sequence = self.sequence(stream, Lane::Members).await?;
                Watermark::of(&old.roster).check_sequence(sequence)?;
            }
            let mut new = old.roster.clone();
            let subject = new.apply(change, sequence, old.now)?;
            if let Some(renewal) = Renewal::of(stream.key, change, &old.roster, &new) {
                return Ok((subject, self.watched(stream, self.renew(renewal)).await?.roster));
            } else if new.epoch == old.roster.epoch {
                return Ok((subject, old.roster));
            }
            let membership = Value::json(&Membership::of(change, &old.roster, &new))?;
            let save = statement!("SELECT plimsoll.change_members($1, $2::jsonb)", stream.key, membership);
            if self.connections.one(Lane::Members, save).await?.column(0)? {
                if begins_history {
                    self.marks.forget(&stream.name);
                }
                return Ok((subject, self.read(stream).await?.roster));
            }
        }
    }

    /// If the batch fails it may be for another stream's sake, so the renewal is tried alone.
    async fn renew(&self, renewal: Renewal) -> Result<Option<Read>> {
        match self.renewals.call(renewal).await {
            Err(_) => {
                Ok(renew_all(self.connections.clone(), Lane::Members, vec![renewal]).await?.pop().flatten())
            }
            renewed => renewed,
        }
    }

    /// Refuses a roster that is behind what this handle has seen.
    async fn watched(
        &self,
        stream: &Stream,
        read: impl Future<Output = Result<Option<Read>>>,
    ) -> Result<Read> {
        let mark = self.marks.of(&stream.name);
        let read = read.await?.ok_or_else(|| no_such_stream(&stream.name))?;
        mark.map_or(Ok(()), |mark| mark.check(&read.roster))?;
        self.marks.raise(&stream.name, Watermark::of(&read.roster));
        Ok(read)
    }
}

fn read_all(keys: impl IntoIterator<Item = i64>) -> Statement {
    statement!("SELECT plimsoll.read_rosters($1)", keys.into_iter().map(Value::from).collect::<Value>())
}

async fn renew_all(
    connections: Connections,
    lane: Lane,
    renewals: Vec<Renewal>,
) -> Result<Vec<Option<Read>>> {
    let renew = statement!("SELECT plimsoll.renew($1::jsonb)", Value::json(&renewals)?);
    let read = read_all(renewals.iter().map(|renewal| renewal.key));
    parse(&connections, connections.run_all(lane, [renew, read]).await?)
}

/// The rosters that the last statement gave.
fn parse<const N: usize>(
    connections: &Connections,
    answer: Answer<[Vec<tokio_postgres::Row>; N]>,
) -> Result<Vec<Option<Read>>> {
    let rows = answer.rows.last().ok_or_else(|| Error::store("no statement was run"))?;
    let reads = rows.iter().map(|row| row.json(0)).collect::<Result<Vec<Option<Read>>>>()?;
    if let Some(lsn) = reads.iter().flatten().filter_map(|read| read.lsn).max() {
        connections.rely_on(answer.server, lsn);
    }
    Ok(reads)
}

impl Renewal {
    fn of(key: i64, change: &Change, old: &Roster, new: &Roster) -> Option<Self> {
        let &Change::Renew { incarnation, oldest_attempt, .. } = change else { return None };
        let (was, is) = (old.members.get(&incarnation)?, new.members.get(&incarnation)?);
        Some(Self {
            key,
            incarnation,
            was_max: was.max,
            max: is.max,
            renewed: is.lease.renewed,
            oldest_attempt,
        })
    }
}

impl Membership {
    fn of(change: &Change, old: &Roster, new: &Roster) -> Self {
        let rests_on_lease = matches!(change, Change::Evict(_) | Change::Join { .. });
        let removal = |(&incarnation, member): (&Incarnation, &Member)| Removal {
            incarnation,
            renewed: rests_on_lease.then_some(member.lease.renewed),
        };
        Self {
            was_epoch: old.epoch,
            epoch: new.epoch,
            history: new.history,
            removed: old
                .members
                .iter()
                .filter(|(key, _)| !new.members.contains_key(key))
                .map(removal)
                .collect(),
            added: new.members.iter().find(|(key, _)| !old.members.contains_key(key)).map(MemberRow::from),
            reach: if matches!(change, Change::Leave(_) | Change::Evict(_)) {
                Position::BEGINNING
            } else {
                new.seen
            },
        }
    }
}

impl From<(&Incarnation, &Member)> for MemberRow {
    fn from((&incarnation, member): (&Incarnation, &Member)) -> Self {
        let Lease { renewed, length } = member.lease;
        Self { incarnation, name: member.name.clone(), max: member.max, renewed, length }
    }
}

impl From<RosterRow> for Read {
    fn from(row: RosterRow) -> Self {
        let mut roster = Roster::new(row.history, if row.sign < 0 { Direction::Down } else { Direction::Up });
        (roster.epoch, roster.seen, roster.upto) = (row.epoch, row.seen, Position::BEGINNING);
        for MemberRow { incarnation, name, max, renewed, length } in row.members {
            roster.members.insert(incarnation, Member { name, max, lease: Lease { renewed, length } });
        }
        // `upto` is not stored, since it follows from the rest.
        roster.record_sequence(row.seen);
        Self { roster, now: row.now, lsn: row.lsn }
    }
}
