//! How a stream is doing, and who holds it back.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Direction, Id, Incarnation, Member, Node, Position};
use serde::{Serialize, Serializer};

use super::store::Survey;

/// One stream, as its store sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StreamStatus {
    /// Its name.
    pub stream: Name,
    /// Which way it counts.
    pub direction: Direction,
    /// Persisted upto.
    pub upto: Position,
    /// The last ID that was handed out.
    pub sequence: Position,
    /// Who keeps `upto` from reaching `sequence`.
    pub blocker: Option<Blocker>,
    /// The roster.
    pub writers: Vec<WriterStatus>,
    /// Each durable cursor's position.
    pub cursors: BTreeMap<Name, Position>,
}

/// The writer that holds a stream back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Blocker {
    /// Its name.
    pub writer: Name,
    /// Its earliest open ID.
    pub id: Id,
    /// How long it has held that ID.
    #[serde(rename = "held_seconds", serialize_with = "seconds")]
    pub held_for: Duration,
}

/// One member of the roster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WriterStatus {
    /// Its name.
    pub name: Name,
    /// Its number in tokens.
    pub incarnation: Incarnation,
    /// Its max token, as far as the store knows.
    pub max: Position,
    /// What is left of its lease. At zero, any running node may evict it.
    #[serde(rename = "lease_seconds", serialize_with = "seconds")]
    pub lease_left: Duration,
}

impl From<Survey> for StreamStatus {
    fn from(Survey { stream, roster, holds, cursors, now }: Survey) -> Self {
        let node = Node::new(&roster);
        let writer = |(&incarnation, member): (&Incarnation, &Member)| WriterStatus {
            name: member.name.clone(),
            incarnation,
            max: node.max_token_of(incarnation),
            lease_left: member.lease.remaining(now),
        };
        Self {
            stream,
            direction: roster.direction,
            upto: node.upto(),
            sequence: roster.seen,
            blocker: roster.blocker(&holds).map(|(member, hold)| Blocker {
                writer: member.name.clone(),
                id: hold.id,
                held_for: hold.since.until(now),
            }),
            writers: roster.members.iter().map(writer).collect(),
            cursors: cursors.into_iter().collect(),
        }
    }
}

fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_millis() as f64 / 1000.0)
}
