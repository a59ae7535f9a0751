//! Taking an ID inside the user's own INSERT. `sql/tickets.sql` says why that is safe without a look at a table.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::num::NonZeroI64;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use plimsoll_spec::stream::{Attempt, Grant, Id, IdSet, Incarnation, ServerState, Span, Ticket};

use super::connections::{Connections, Lane, only};
use super::statement::{Columns, Value, statement};
use super::writes::{MOST_SETTLED_AT_ONCE, once_ended};
use super::{Postgres, Taken};
use crate::store::Outcome;
use crate::stream::batcher::Batcher;
use crate::stream::write::membership::Membership;
use crate::stream::write::pending::Pending;
use crate::{Error, Result, Writer};

/// The right to take one ID in one statement of yours, from [`Writer::ticket`]. Readers wait until it is settled.
#[must_use = "pass its value to next_id"]
pub struct InsertTicket {
    pending: Pending<Postgres>,
    membership: Arc<Membership<Postgres>>,
    value: Vec<i64>,
    key: i64,
    server: Option<ServerState>,
}

pub struct Tickets {
    connections: Connections,
    /// For each stream's writer, the gate's value as its last settling found it.
    gates: Arc<Gates>,
    awaited: Batcher<Claim, Option<Outcome>>,
    dropped: Batcher<Claim, Option<Outcome>>,
}

type Gates = Mutex<HashMap<(i64, Incarnation), i64>>;

/// A ticket, and the ID that its statement answered with.
#[derive(Clone, Copy)]
struct Claim {
    key: i64,
    ticket: Ticket,
    id: Id,
    /// As it was last seen before the statement.
    server: Option<ServerState>,
}

impl Writer<Postgres> {
    /// The quickest way to write one row of an [adopted](crate::Plimsoll::<Postgres>::adopt) table: your INSERT
    /// takes the ID itself, so plimsoll adds no round trip and no row to your transaction.
    ///
    /// Pass the ticket's value to `next_id`, once, and tell the ticket which ID it gave.
    ///
    /// ```no_run
    /// # async fn example(writer: plimsoll::Writer<plimsoll::Postgres>, mut client: tokio_postgres::Client)
    /// # -> Result<(), plimsoll::BoxError> {
    /// let transaction = client.transaction().await?;
    /// let ticket = writer.ticket().await?;
    /// let insert = "INSERT INTO orders VALUES (plimsoll.next_id($1), 'anchor') RETURNING id";
    /// let id = transaction.query_one(insert, &[&ticket.value()]).await?.get(0);
    /// let taken = ticket.gave(id)?;
    /// transaction.commit().await?;
    /// let receipt = taken.settle().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// The statement may also commit by itself. If the writer was evicted it fails with SQLSTATE 40001, to be run
    /// again with a new ticket. The outcome is told from the row, so unlike [`take`](Self::take)'s it is unknown
    /// after a crash of the server, and after an eviction if the row is not there.
    pub async fn ticket(&self) -> Result<InsertTicket> {
        let (membership, driver) = (self.membership().clone(), self.membership().driver());
        driver.upto.borrow().clone()?;
        let (stream, tickets) = (driver.store.stream(&driver.stream).await?, &driver.store.0.tickets);
        if stream.table.is_none() {
            return Err(Error::Invalid(format!(
                "stream {} has no table; adopt one, or use `take`",
                stream.name
            )));
        }
        let (mut pending, key) = (membership.begin().await?, stream.key);
        let (ticket, store, stale) = (pending.ticket, driver.store.clone(), driver.clone());
        pending.settle_by(move |_| {
            // The statement may have failed because the writer was evicted.
            stale.must_reread.notify_one();
            let store = store.clone();
            async move { store.0.tickets.void(key, ticket).await }.boxed()
        });
        let gate = tickets.gates.lock().get(&(key, ticket.incarnation)).copied();
        let parts = [key.into(), ticket.incarnation.into(), ticket.attempt.into(), stream.sequence.into()];
        let value = Value::numbers(parts.into_iter().chain(gate.map(Value::from)));
        Ok(InsertTicket { pending, membership, value, key, server: tickets.connections.last_state() })
    }
}

impl InsertTicket {
    /// The argument of `next_id`, to bind as a `bigint[]`. Do not keep a copy.
    pub fn value(&self) -> &[i64] {
        &self.value
    }

    /// Call this once the statement has answered with its row's ID. If it failed, drop the ticket instead.
    pub fn gave(self, id: i64) -> Result<Taken> {
        let Self { mut pending, membership, key, server, .. } = self;
        let (driver, ticket) = (membership.driver(), pending.ticket);
        let given = NonZeroI64::new(id)
            .map(Id::from)
            .filter(|&id| driver.node(|node| node.may_get(ticket.attempt, id)));
        let id = given
            .ok_or_else(|| Error::Invalid(format!("this ticket cannot have given ID {id}; roll back")))?;
        let (claim, store) = (Claim { key, ticket, id, server }, driver.store.clone());
        pending.settle_by(move |is_awaited| {
            let store = store.clone();
            async move { store.0.tickets.settle(claim, is_awaited).await }.boxed()
        });
        Ok(Taken::new(pending, membership, vec![id]))
    }
}

impl Tickets {
    pub fn new(connections: Connections) -> Self {
        let gates = Arc::<Gates>::default();
        let shared = (connections.clone(), gates.clone());
        let settle = move |claims| settle_all(shared.0.clone(), shared.1.clone(), claims);
        let batcher = || Batcher::new(|_| 1, MOST_SETTLED_AT_ONCE, settle.clone());
        Self { connections, gates, awaited: batcher(), dropped: batcher().paced() }
    }

    async fn settle(&self, claim: Claim, is_awaited: bool) -> Result<Outcome> {
        once_ended(|| if is_awaited { &self.awaited } else { &self.dropped }.call(claim)).await
    }

    /// Nobody knows which ID the statement took, if any, so nobody can look for its row.
    async fn void(&self, key: i64, ticket: Ticket) -> Result<Outcome> {
        let void = || async {
            let void = statement!(
                "SELECT plimsoll.void_ticket($1, $2, $3)",
                key,
                ticket.incarnation,
                ticket.attempt
            );
            Ok(self.connections.one(Lane::Data, void).await?.column::<bool>(0)?.then_some(Outcome::Forgotten))
        };
        once_ended(void).await
    }
}

async fn settle_all(
    connections: Connections,
    gates: Arc<Gates>,
    claims: Vec<Claim>,
) -> Result<Vec<Option<Outcome>>> {
    let (mut by_writer, mut outcomes) = (BTreeMap::<_, Vec<_>>::new(), vec![None; claims.len()]);
    for (claim, outcome) in claims.iter().zip(&mut outcomes) {
        by_writer.entry((claim.key, claim.ticket.incarnation)).or_default().push((claim, outcome));
    }
    for ((key, writer), claims) in by_writer {
        let attempts: Value = claims.iter().map(|(claim, _)| claim.ticket.attempt.into()).collect();
        let ids: Value = claims.iter().map(|(claim, _)| claim.id.into()).collect();
        let settle =
            statement!("SELECT * FROM plimsoll.settle_tickets($1, $2, $3, $4)", key, writer, attempts, ids);
        let answer = connections.run_all(Lane::Upkeep, [settle]).await?;
        let ([rows], server) = (answer.rows, answer.server);
        let row = only(rows)?;
        let (open, stored): (Vec<Attempt>, IdSet) = (row.column(0)?, row.column(1)?);
        let (epoch, is_member) = (row.column(2)?, row.column(3)?);
        match row.nullable(4)? {
            Some(gate) => gates.lock().insert((key, writer), gate),
            None => gates.lock().remove(&(key, writer)),
        };
        for (claim, outcome) in claims.into_iter().filter(|(claim, _)| !open.contains(&claim.ticket.attempt))
        {
            *outcome = Some(match stored.contains(claim.id) {
                // A crash may have handed the ID out again, to another row.
                _ if claim.server.is_none_or(|before| before.may_have_crashed_before(server)) => {
                    Outcome::Forgotten
                }
                true => Outcome::Committed(Grant::new(Span::from(claim.id).into(), epoch)),
                false if is_member => Outcome::Aborted,
                // Readers have gone past it, so it may have been trimmed.
                false => Outcome::Forgotten,
            });
        }
    }
    Ok(outcomes)
}

impl fmt::Debug for InsertTicket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InsertTicket").field("ticket", &self.pending.ticket).finish_non_exhaustive()
    }
}
