//! Reserving, appending and settling.

use std::time::Duration;

use plimsoll_spec::stream::{Grant, Ticket};
use tokio_postgres::Row;

use super::Stream;
use super::connections::{Connections, Lane};
use super::statement::{Columns, Value, statement};
use crate::store::{Append, Appended, Outcome};
use crate::stream::batcher::Batcher;
use crate::{Error, Result};

/// A guard is often dropped a moment before its transaction's ROLLBACK arrives. These add up to about a second.
const SETTLE_PAUSES_MS: [u64; 16] = [1, 1, 2, 2, 4, 8, 16, 32, 50, 50, 100, 100, 100, 150, 200, 200];

/// Each takes an entry in the server's lock table.
pub const MOST_SETTLED_AT_ONCE: usize = 256;

pub struct Writes {
    connections: Connections,
    /// `None` while the write's transaction is running.
    settling: Batcher<(i64, Ticket), Option<Outcome>>,
}

impl Writes {
    pub fn new(connections: Connections) -> Self {
        let shared = connections.clone();
        Self {
            connections,
            settling: Batcher::new(
                |_| 1,
                MOST_SETTLED_AT_ONCE,
                move |tickets| settle_all(shared.clone(), tickets),
            ),
        }
    }

    pub async fn reserve(&self, stream: &Stream, ticket: Ticket, count: u32) -> Result<Grant> {
        let reserve = statement!(
            "SELECT ids, epoch FROM plimsoll.take($1, $2, $3, $4::integer, NULL, NULL, true)",
            stream.key,
            ticket.incarnation,
            ticket.attempt,
            count
        );
        grant(&self.connections.one(Lane::Data, reserve).await?)
    }

    pub async fn append(&self, stream: &Stream, ticket: Ticket, append: Append) -> Result<Appended> {
        if let Some(table) = &stream.table {
            return Err(crate::Table::has_no_log(&stream.name, table));
        }
        let (idempotency_key, digest) = append.idempotency_key.unzip();
        let append = statement!(
            "SELECT * FROM plimsoll.append($1, $2, $3, $4, $5, $6, $7, $8, $9)",
            stream.key,
            ticket.incarnation,
            ticket.attempt,
            append.reserved.as_ref().map(|grant| &grant.ids),
            append.entries,
            append.ordering_key.as_ref(),
            idempotency_key.as_ref(),
            digest,
            self.connections.patience(Lane::Data)
        );
        let row = self.connections.write(append).await?;
        Ok(match row.nullable(2)? {
            Some(incarnation) => {
                Appended::Before { incarnation, ids: row.column(0)?, digest: row.column(3)? }
            }
            None => Appended::Now(grant(&row)?),
        })
    }

    pub async fn settle(&self, stream: &Stream, ticket: Ticket) -> Result<Outcome> {
        once_ended(|| self.settling.call((stream.key, ticket))).await
    }
}

/// Asks again while the answer is that the write's transaction is running.
pub async fn once_ended<F: Future<Output = Result<Option<Outcome>>>>(ask: impl Fn() -> F) -> Result<Outcome> {
    for pause in SETTLE_PAUSES_MS {
        if let Some(outcome) = ask().await? {
            return Ok(outcome);
        }
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
    Err(Error::store("the write's transaction is still running"))
}

async fn settle_all(connections: Connections, tickets: Vec<(i64, Ticket)>) -> Result<Vec<Option<Outcome>>> {
    let column = |pick: fn(&(i64, Ticket)) -> Value| tickets.iter().map(pick).collect::<Value>();
    let settle = statement!(
        "SELECT ids, epoch, outcome FROM plimsoll.settle($1, $2, $3)",
        column(|&(key, _)| key.into()),
        column(|(_, ticket)| ticket.incarnation.into()),
        column(|(_, ticket)| ticket.attempt.into())
    );
    let outcome = |row: &Row| {
        Ok(match row.column::<String>(2)?.as_str() {
            "committed" => Some(Outcome::Committed(grant(row)?)),
            "aborted" => Some(Outcome::Aborted),
            "forgotten" => Some(Outcome::Forgotten),
            _ => None,
        })
    };
    connections.run(Lane::Upkeep, settle).await?.iter().map(outcome).collect()
}

fn grant(row: &Row) -> Result<Grant> {
    Ok(Grant::new(row.nullable(0)?.ok_or(Error::Evicted)?, row.column(1)?))
}
