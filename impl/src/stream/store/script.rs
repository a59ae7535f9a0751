//! Statements that run on either store, in one round trip and one transaction, perhaps with IDs from a stream.
//!
//! A script cannot branch, so nothing is locked while its process thinks. Instead it *requires* that what it was
//! built on still holds, and fails with [`Error::Conflict`] if not. The SQL is what both databases understand, and:
//!
//! - `plimsoll.table` is one of the store's tables, and `$1` a value;
//! - `IN $2` tests against a list;
//! - `SELECT $1, EACH` gives a row for each place in the statement's columns;
//! - each `@` is the next of its names, as it stands.

use std::any::Any;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use plimsoll_spec::Name;
use plimsoll_spec::stream::{Direction, Grant, IdSet, Node, Position, Ticket};

use super::{CursorStore, Oldest};
use crate::stream::node::driver::Driver;
use crate::stream::read::tellings::Tellings;
use crate::stream::write::limits::id_count;
use crate::stream::write::membership::Membership;
use crate::stream::write::pending::Pending;
use crate::{Error, Plimsoll, Result};

#[derive(Clone)]
pub struct Statement {
    pub sql: &'static str,
    pub values: Vec<Value>,
    pub columns: Vec<Column>,
    pub names: Vec<String>,
    /// It must give a row.
    pub is_required: bool,
}

#[derive(Clone)]
pub enum Value {
    Number(Option<i64>),
    Text(String),
    Numbers(Vec<i64>),
    Texts(Vec<String>),
}

#[derive(Clone)]
pub enum Column {
    Numbers(Vec<Option<i64>>),
    Texts(Vec<String>),
    /// The IDs that the script has taken.
    Ids,
}

pub struct Row(pub Vec<Cell>);

pub enum Cell {
    Null,
    Number(i64),
    Text(String),
}

/// The rows of each statement.
pub type Answers = Vec<Vec<Row>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    #[cfg(feature = "sqlite")]
    Sqlite,
    #[cfg(feature = "postgres")]
    Postgres,
}

/// A store that runs scripts.
pub trait Scripted: CursorStore {
    const DIALECT: Dialect;

    /// Rewrites the names of the store's own tables.
    fn qualify(&self, sql: &str) -> String;
    /// On one snapshot.
    fn read_script(
        &self,
        stream: &Name,
        script: Vec<Statement>,
    ) -> impl Future<Output = Result<Answers>> + Send;
    fn write_script(
        &self,
        stream: &Name,
        script: Vec<Statement>,
    ) -> impl Future<Output = Result<Answers>> + Send;
    /// As the write of `ticket`, with `count` IDs.
    fn append_script(
        &self,
        stream: &Name,
        ticket: Ticket,
        count: u32,
        script: Arc<[Statement]>,
    ) -> impl Future<Output = Result<(Grant, Answers)>> + Send;
}

/// A node of a stream on any such store. It joins the roster with its first append.
pub(crate) trait Scripts: Send + Sync {
    fn dialect(&self) -> Dialect;
    fn store(&self) -> &dyn Any;
    fn qualify(&self, sql: &str) -> String;
    fn read(&self, script: Vec<Statement>) -> BoxFuture<'_, Result<Answers>>;
    fn write(&self, script: Vec<Statement>) -> BoxFuture<'_, Result<Answers>>;
    /// There are no answers if the commit's own was lost.
    fn append(&self, count: usize, script: Vec<Statement>) -> BoxFuture<'_, Result<(IdSet, Answers)>>;
    /// Persisted upto, once it is beyond `position`.
    fn wait_beyond(&self, position: Position) -> BoxFuture<'_, Result<Position>>;
    /// Persisted upto as the store has it now, and the durable cursors and the store's time.
    fn survey(&self) -> BoxFuture<'_, Result<(Position, Oldest)>>;
    /// Where the cursors stand that have a live holder.
    fn held_cursors(&self) -> BoxFuture<'_, Result<Vec<Position>>>;
    fn tellings(&self) -> &Tellings;
    fn key_lifetime(&self) -> std::time::Duration;
    fn close(&self) -> BoxFuture<'_, Result<()>>;
}

pub(crate) async fn node<S: Scripted>(
    db: &Plimsoll<S>,
    stream: &str,
    writer: Name,
) -> Result<Arc<dyn Scripts>> {
    let reader = db.reader(stream).await?;
    if reader.driver.node(Node::direction) == Direction::Down {
        return Err(Error::Invalid(format!(
            "stream {} counts down; choose one that counts up",
            reader.driver.stream
        )));
    }
    Ok(Arc::new(Membership::new(reader, writer)))
}

impl<S: Scripted> Scripts for Arc<Membership<S>> {
    fn dialect(&self) -> Dialect {
        S::DIALECT
    }

    fn store(&self) -> &dyn Any {
        &*self.driver().store
    }

    fn qualify(&self, sql: &str) -> String {
        self.driver().store.qualify(sql)
    }

    fn read(&self, script: Vec<Statement>) -> BoxFuture<'_, Result<Answers>> {
        self.driver().store.read_script(&self.driver().stream, script).boxed()
    }

    fn write(&self, script: Vec<Statement>) -> BoxFuture<'_, Result<Answers>> {
        self.driver().store.write_script(&self.driver().stream, script).boxed()
    }

    fn append(&self, count: usize, script: Vec<Statement>) -> BoxFuture<'_, Result<(IdSet, Answers)>> {
        let (driver, script) = (self.driver(), Arc::<[_]>::from(script));
        let write = move |pending: Pending<S>| {
            let script = script.clone();
            async move {
                let answer = driver
                    .store
                    .append_script(&driver.stream, pending.ticket, id_count(count)?, script)
                    .await;
                let mut answers = Vec::new();
                let answer = answer.map(|(grant, rows)| {
                    answers = rows;
                    grant
                });
                Ok((pending.finish(answer).await?.ids().clone(), answers))
            }
        };
        self.attempt(write).boxed()
    }

    fn wait_beyond(&self, position: Position) -> BoxFuture<'_, Result<Position>> {
        Box::pin(async move {
            self.reader.check_issued(position).await?;
            self.reader.wait_beyond(position).await
        })
    }

    fn survey(&self) -> BoxFuture<'_, Result<(Position, Oldest)>> {
        Box::pin(async {
            let (upto, driver) =
                (self.reader.catch_up(std::time::Duration::from_secs(1)).await?, self.driver());
            Ok((upto, driver.store.oldest(&driver.stream, Position::BEGINNING, 1).await?))
        })
    }

    fn held_cursors(&self) -> BoxFuture<'_, Result<Vec<Position>>> {
        Box::pin(async {
            let (Driver { store, stream, .. }, mut held) = (&**self.driver(), Vec::new());
            for (name, _) in store.oldest(stream, Position::BEGINNING, 1).await?.cursors {
                let state = store.cursor(stream, &name).await?;
                held.extend(
                    state.bookmark.filter(|it| it.held_for(state.now).is_some()).map(|it| it.position),
                );
            }
            Ok(held)
        })
    }

    fn tellings(&self) -> &Tellings {
        &self.driver().removals
    }

    fn key_lifetime(&self) -> std::time::Duration {
        self.driver().options.key_lifetime
    }

    fn close(&self) -> BoxFuture<'_, Result<()>> {
        Membership::close(self).boxed()
    }
}

impl Statement {
    pub fn new(sql: &'static str, values: Vec<Value>) -> Self {
        Self { sql, values, columns: Vec::new(), names: Vec::new(), is_required: false }
    }

    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub fn for_each(self, columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), ..self }
    }

    pub fn naming(self, names: &[&str]) -> Self {
        Self { names: names.iter().map(|&name| name.to_owned()).collect(), ..self }
    }

    /// The SQL for one store. The names go in last, so nothing in them is rewritten.
    pub fn render(&self, qualified: String, list: impl Fn(usize) -> String, each: &str) -> String {
        let mut sql = qualified.replace(", EACH", &format!(", {each}"));
        for (number, _) in
            (1..).zip(&self.values).filter(|(_, value)| matches!(value, Value::Numbers(_) | Value::Texts(_)))
        {
            sql = sql.replace(&format!("IN ${number}"), &list(number));
        }
        let names = self.names.iter().map(String::as_str).chain([""]);
        sql.split('@').zip(names).flat_map(<[_; 2]>::from).collect()
    }
}

impl Row {
    pub fn number(&self, place: usize) -> Result<i64> {
        self.nullable(place).ok_or_else(|| Error::store(format!("column {place} of an answer is no number")))
    }

    pub fn count(&self, place: usize) -> Result<u64> {
        self.number(place)?.try_into().map_err(Error::store)
    }

    pub fn nullable(&self, place: usize) -> Option<i64> {
        if let Some(&Cell::Number(number)) = self.0.get(place) { Some(number) } else { None }
    }

    pub fn text(&self, place: usize) -> Result<&str> {
        match self.0.get(place) {
            Some(Cell::Text(text)) => Ok(text),
            _ => Err(Error::store(format!("column {place} of an answer is no text"))),
        }
    }
}

pub fn conflict() -> Error {
    Error::Conflict("what it was built on has changed".into())
}
