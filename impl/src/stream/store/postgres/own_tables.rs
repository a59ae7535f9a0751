//! Taking IDs, and moving a cursor, inside a user's own transaction.

use std::fmt;
use std::sync::Arc;

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Id, Memory, Position};

use super::history::{Elsewhere, Use};
use super::statement::Value;
use super::{Postgres, Transaction};
use crate::store::Store;
use crate::stream::node::driver::Driver;
use crate::stream::write::limits::id_count;
use crate::stream::write::membership::{Membership, REJOINS};
use crate::stream::write::pending::Pending;
use crate::{Batch, Cursor, Error, Reader, Receipt, Reservation, Result, Writer};

/// IDs that a transaction of yours has taken. They commit if it does, and no reader passes them before it ends.
///
/// Keep this until you have committed or rolled back. Then [`settle`](Self::settle) it for a receipt, or drop
/// it. Either way the store is asked how the transaction ended, so nothing rests on your telling it.
#[must_use = "keep it until the transaction has ended"]
pub struct Taken {
    pending: Pending<Postgres>,
    _membership: Arc<Membership<Postgres>>,
    /// Never empty.
    ids: Vec<Id>,
}

impl Taken {
    pub(super) fn new(
        pending: Pending<Postgres>,
        membership: Arc<Membership<Postgres>>,
        ids: Vec<Id>,
    ) -> Self {
        Self { pending, _membership: membership, ids }
    }

    /// The first ID.
    pub fn id(&self) -> Id {
        self.ids[0]
    }

    /// All the IDs, in stream order.
    pub fn ids(&self) -> &[Id] {
        &self.ids
    }

    /// A receipt if the transaction committed, and `None` if it did not. That holds after a COMMIT whose
    /// answer was lost, too. If the transaction is still running after a second, the outcome is unknown.
    pub async fn settle(self) -> Result<Option<Receipt>> {
        self.pending.settle().await
    }
}

impl Writer<Postgres> {
    /// Takes `count` IDs in your transaction, at any isolation level. One transaction may take IDs several
    /// times, and from several streams. After an error, roll it back.
    ///
    /// Inside a savepoint this works only for an [adopted](crate::Plimsoll::<Postgres>::adopt) table, whose guard
    /// rejects an ID that is used after the savepoint was rolled back.
    ///
    /// With sqlx, pass its transaction in the same way, and `.bind(taken.id().get())`. The example `outbox` does.
    ///
    /// ```no_run
    /// # async fn example(writer: plimsoll::Writer<plimsoll::Postgres>, mut client: tokio_postgres::Client)
    /// # -> Result<(), plimsoll::BoxError> {
    /// let mut transaction = client.transaction().await?;
    /// let taken = writer.take(&mut transaction, 1).await?;
    /// transaction.execute("INSERT INTO orders VALUES ($1, 'anchor')", &[&taken.id().get()]).await?;
    /// transaction.commit().await?;
    /// let receipt = taken.settle().await?;
    /// # Ok(()) }
    /// ```
    pub async fn take(&self, transaction: &mut impl Transaction, count: usize) -> Result<Taken> {
        self.take_in(transaction, None, count).await
    }

    /// Like [`take`](Self::take), but first waits for every other transaction that has named `ordering_key`
    /// in this stream. So among those, IDs follow commit order.
    pub async fn take_keyed(
        &self,
        transaction: &mut impl Transaction,
        ordering_key: &str,
        count: usize,
    ) -> Result<Taken> {
        self.take_in(transaction, Some(ordering_key.parse()?), count).await
    }

    #[tracing::instrument(name = "take", level = "debug", skip_all, fields(stream = %self.stream(), count))]
    async fn take_in(
        &self,
        transaction: &mut impl Transaction,
        key: Option<Name>,
        count: usize,
    ) -> Result<Taken> {
        let (count, membership) = (id_count(count)?, self.membership());
        for _ in 0..=REJOINS {
            let pending = membership.begin().await?;
            match take(membership, transaction, &pending, count, key.as_ref()).await? {
                Some(ids) => return Ok(Taken::new(pending, membership.clone(), ids)),
                None => _ = pending.abort::<()>(Error::Evicted),
            }
        }
        Err(membership.explain(Error::Evicted))
    }
}

impl Reservation<Postgres> {
    /// Ties the reserved IDs to your transaction. They commit if it does. Afterwards [`settle`](Self::settle)
    /// the reservation, or drop it.
    ///
    /// Call this before you write rows with the IDs, and roll back if it fails.
    pub async fn enlist(&self, transaction: &mut impl Transaction) -> Result<()> {
        let taken = take(&self.membership, transaction, &self.pending, 0, None).await?;
        taken.map(drop).ok_or_else(|| self.membership.explain(Error::Evicted))
    }
}

impl Cursor<Postgres> {
    /// Moves the cursor past `batch` in your transaction. Apply the batch in the same one, and each entry takes
    /// effect exactly once: if the cursor has moved or has another holder, the transaction cannot commit.
    ///
    /// ```no_run
    /// # async fn example(cursor: plimsoll::Cursor<plimsoll::Postgres>, mut client: tokio_postgres::Client)
    /// # -> Result<(), plimsoll::BoxError> {
    /// loop {
    ///     let batch = cursor.next_batch().await?;
    ///     let mut transaction = client.transaction().await?;
    ///     cursor.ack_in(&mut transaction, &batch).await?;
    ///     transaction.execute("UPDATE totals SET orders = orders + $1", &[&(batch.entries.len() as i64)]).await?;
    ///     transaction.commit().await?;
    /// }
    /// # }
    /// ```
    ///
    /// Call it first. Then a takeover can end this transaction's backend, and so free the rows that it has locked.
    pub async fn ack_in(&self, transaction: &mut impl Transaction, batch: &Batch) -> Result<()> {
        let (step, tenure) = (self.move_past(batch)?, &self.tenure);
        tenure.reader.driver.store.check_token(&tenure.reader.driver.stream, batch.token()).await?;
        let values = [(&tenure.name).into(), step.term.into(), step.from.into(), step.to.into()];
        match call(&tenure.reader.driver, transaction, "move_cursor_for_user", values).await {
            Err(Error::CursorLost(_)) => Err(tenure.end()),
            result => result.map(drop),
        }
    }
}

impl Reader<Postgres> {
    /// Persisted upto, to bound the later queries of your transaction.
    ///
    /// It refuses a transaction in which rows up to there could be missing: one on a standby, or one that keeps
    /// its first snapshot. For the latter, call [`upto`](Self::upto) before you begin it.
    pub async fn upto_in(&self, transaction: &mut impl Transaction) -> Result<Position> {
        let upto = self.driver.shown()?;
        call(&self.driver, transaction, "require_fresh_snapshots", []).await.map(|_| upto)
    }
}

/// `None` if the writer has gone, and its node now knows that. The transaction is unharmed.
async fn take(
    membership: &Arc<Membership<Postgres>>,
    transaction: &mut impl Transaction,
    pending: &Pending<Postgres>,
    count: u32,
    key: Option<&Name>,
) -> Result<Option<Vec<Id>>> {
    let (ticket, driver) = (pending.ticket, membership.driver());
    let reserved = pending.reserved.as_ref().map(|grant| &grant.ids);
    let mut memory = memory_for(driver, Use::Write).await?;
    loop {
        let floor = memory.told().seen.into();
        let values = [
            ticket.incarnation.into(),
            ticket.attempt.into(),
            floor,
            count.into(),
            reserved.into(),
            key.into(),
        ];
        let call = call_of(driver, memory, "take_for_user", values).await?;
        let answer = transaction.ask(format!("SELECT to_json({call})::text")).await;
        // An old snapshot cannot tell whether the writer has gone. If it has, the next try needs it to have joined.
        if matches!(answer, Err(Error::Conflict(_))) && driver.read_roster().await.is_ok() {
            _ = membership.join().await;
        }
        if let Some(ids) = answer? {
            return serde_json::from_str(&ids).map(Some).map_err(Error::store);
        }
        if !driver.read_roster().await?.0.members.contains_key(&ticket.incarnation) {
            return Ok(None);
        }
        let tried = std::mem::replace(&mut memory, memory_for(driver, Use::Write).await?);
        if tried.berth() == memory.berth() {
            return Err(in_a_copy());
        }
    }
}

/// Calls one of the schema's functions, which fails the transaction if that is in another berth.
async fn call<const N: usize>(
    driver: &Driver<Postgres>,
    transaction: &mut impl Transaction,
    function: &str,
    values: [Value; N],
) -> Result<Option<String>> {
    let memory = memory_for(driver, Use::Read).await?;
    match transaction.ask(format!("SELECT {}", call_of(driver, memory, function, values).await?)).await {
        Err(error) if Elsewhere::is(&error) => {
            driver.read_roster().await?;
            let has_moved = memory_for(driver, Use::Read).await?.berth() != memory.berth();
            Err(if has_moved { Error::Conflict(Elsewhere.into()) } else { in_a_copy() })
        }
        answer => answer,
    }
}

/// The SQL for a call with the stream's key, its berth and `values`.
async fn call_of<const N: usize>(
    driver: &Driver<Postgres>,
    memory: Memory,
    function: &str,
    values: [Value; N],
) -> Result<String> {
    let (key, schema) =
        (driver.store.stream(&driver.stream).await?.key, driver.store.0.connections.schema().name());
    let values: String = values.iter().map(|value| format!(", {}", value.literal())).collect();
    Ok(format!("\"{schema}\".{function}({key}, {}{values})", memory.berth()))
}

async fn memory_for(driver: &Driver<Postgres>, purpose: Use) -> Result<Memory> {
    driver.require_running()?;
    driver.store.stream(&driver.stream).await?.memory_for(&driver.store.0.connections, purpose).await
}

fn in_a_copy() -> Error {
    Error::Invalid(
        "the transaction is in another database than the stream, though one that was copied from it".into(),
    )
}

impl fmt::Debug for Taken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Taken").field("ids", &self.ids).finish_non_exhaustive()
    }
}
