//! How a stream is doing, and who holds it back.

use std::time::Duration;

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Direction, Id, Incarnation, Member, Node, Position};
use serde::{Serialize, Serializer};

use super::store::{Bookmark, Session, Survey};

/// One stream, as its store sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StreamStatus {
    /// Its name.
    pub stream: Name,
    /// The table that holds its entries, unless that is the log.
    pub table: Option<Name>,
    /// What keeps it from working until someone steps in, and the cure.
    pub problem: Option<String>,
    /// Which way it counts.
    pub direction: Direction,
    /// Persisted upto.
    pub upto: Position,
    /// The last ID that was handed out.
    pub sequence: Position,
    /// The last ID that was trimmed away, or the beginning.
    pub trimmed: Position,
    /// Who keeps `upto` from reaching `sequence`.
    pub blocker: Option<Blocker>,
    /// The roster.
    pub writers: Vec<WriterStatus>,
    /// Its durable cursors, in the order of their names. They serialize as a map from name to position.
    #[serde(serialize_with = "positions")]
    pub cursors: Vec<CursorStatus>,
}

/// One durable cursor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CursorStatus {
    /// Its name.
    pub cursor: Name,
    /// Where it stands.
    pub position: Position,
    /// How many IDs, used or not, lie between it and the sequence.
    pub lag: u64,
    /// Whether it has a live holder.
    pub held: bool,
    /// How many entries it has parked.
    pub parked: u64,
}

/// The writer that holds a stream back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Blocker {
    /// Its name.
    pub writer: Name,
    /// Its earliest open ID, or else the first that it has not vouched for.
    pub id: Id,
    /// Whether the store can see that the ID is open. If not, the writer is silent or has yet to renew.
    pub open: bool,
    /// Where the ID is open, if that is in a transaction.
    #[serde(flatten)]
    pub session: Option<Session>,
    /// How long the ID has been open, or the writer silent.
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
    /// Whether it stands for the writers of a table whose adoption is not finished.
    pub outsiders: bool,
    /// Its max token, as far as the store knows.
    pub max: Position,
    /// What is left of its lease. At zero, any running node may evict it.
    #[serde(rename = "lease_seconds", serialize_with = "seconds")]
    pub lease_left: Duration,
}

impl From<Survey> for StreamStatus {
    fn from(Survey { stream, table, problem, roster, holds, trimmed, cursors, now }: Survey) -> Self {
        let node = Node::new(&roster);
        let writer = |(&incarnation, member): (&Incarnation, &Member)| WriterStatus {
            name: member.name.clone(),
            incarnation,
            outsiders: roster.outsiders() == Some(incarnation),
            max: node.max_token_of(incarnation),
            lease_left: member.lease.remaining(now),
        };
        let consumer = |(cursor, bookmark, parked): (Name, Bookmark, u64)| CursorStatus {
            cursor,
            position: bookmark.position,
            lag: bookmark.position.max(roster.direction.start()).distance_to(roster.seen),
            held: bookmark.held_for(now).is_some(),
            parked,
        };
        let open: Vec<_> = holds.iter().map(|&(hold, _)| hold).collect();
        let blocker = roster.blocker(&open).map(|(member, hold)| {
            let session = holds.into_iter().find(|&(open, _)| open == hold).map(|(_, session)| session);
            Blocker {
                writer: member.name.clone(),
                id: hold.id,
                open: session.is_some(),
                session: session.flatten(),
                held_for: if roster.outsiders() == Some(hold.incarnation) {
                    Duration::ZERO
                } else {
                    hold.since.until(now)
                },
            }
        });
        Self {
            stream,
            table,
            problem,
            direction: roster.direction,
            upto: node.upto(),
            sequence: roster.seen,
            trimmed,
            blocker,
            writers: roster.members.iter().map(writer).collect(),
            cursors: cursors.into_iter().map(consumer).collect(),
        }
    }
}

fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_millis() as f64 / 1000.0)
}

fn positions<S: Serializer>(cursors: &[CursorStatus], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(cursors.iter().map(|status| (&status.cursor, status.position)))
}
