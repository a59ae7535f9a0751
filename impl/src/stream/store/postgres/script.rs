//! Scripts on PostgreSQL. BEGIN, the statements and COMMIT are all sent before the first answer is read.

use std::sync::Arc;

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Grant, Mark, Memory, Ticket};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::Postgres;
use super::connections::{Frame, only};
use super::history::{Use, news_of};
use super::statement::{self, Columns, statement};
use crate::store::script::{Answers, Cell, Column, Dialect, Row, Scripted, Statement, Value};
use crate::{Error, Result};

impl Scripted for Postgres {
    const DIALECT: Dialect = Dialect::Postgres;

    fn qualify(&self, sql: &str) -> String {
        self.0.connections.schema().qualify(sql)
    }

    /// A process keeps what it reads of rooms, so it counts as told of the stream's latest event.
    async fn read_script(&self, stream: &Name, script: Vec<Statement>) -> Result<Answers> {
        let (stream, script) = (&*self.stream(stream).await?, &script);
        let read = |memory: Memory| async move {
            let first = "SELECT coalesce((SELECT max(id) FROM plimsoll.room_events WHERE stream = $1), 0), plimsoll.in_berth($1, $2)";
            let first = statement!(first, stream.key, memory.berth());
            let (told, answers, flushed) = self.run_script(Frame::Snapshot, first, script, "").await?;
            stream.believe(memory.berth(), news_of(told.column(0)?, flushed)).map(|()| answers)
        };
        stream.ask(&self.0.connections, Use::Read, read).await
    }

    async fn write_script(&self, stream: &Name, script: Vec<Statement>) -> Result<Answers> {
        let stream = self.stream(stream).await?;
        let write = |memory: Memory| {
            let first = statement!("SELECT plimsoll.in_berth($1, $2)", stream.key, memory.berth());
            self.run_script(Frame::Script, first, &script, "")
        };
        Ok(stream.ask(&self.0.connections, Use::Read, write).await?.1)
    }

    async fn append_script(
        &self,
        stream: &Name,
        ticket: Ticket,
        count: u32,
        script: Arc<[Statement]>,
    ) -> Result<(Grant, Answers)> {
        let (stream, Ticket { incarnation, attempt, .. }) = (&*self.stream(stream).await?, ticket);
        let (key, script) = (stream.key, &script);
        let ids = &self.qualify(&format!(
            "(SELECT ids FROM plimsoll.writes WHERE (stream, incarnation, attempt) = ({key}, {incarnation}, {}))",
            statement::Value::from(attempt).literal()
        ));
        let append = |memory: Memory| async move {
            let take = "SELECT *, plimsoll.mark(), plimsoll.fault($1) FROM plimsoll.take_for_script($1, $2, $3, $4, $5, $6::integer)";
            let (take, look) = (
                statement!(take, key, memory.berth(), incarnation, attempt, memory.told().seen, count),
                stream.knowledge.look(),
            );
            let (taken, answers, flushed) = self.run_script(Frame::Script, take, script, ids).await?;
            Ok((stream.granted(memory.berth(), look, &taken, flushed)?, answers))
        };
        stream.ask(&self.0.connections, Use::Write, append).await
    }
}

impl Postgres {
    /// Gives the row of the `first` statement apart.
    async fn run_script(
        &self,
        frame: Frame,
        first: statement::Statement,
        script: &[Statement],
        ids: &str,
    ) -> Result<(tokio_postgres::Row, Answers, Mark)> {
        let statements =
            [first].into_iter().chain(script.iter().map(|statement| self.translate(statement, ids)));
        let (connections, statements) = (&self.0.connections, statements.collect());
        let (mut rows, flushed) = match frame {
            Frame::Snapshot => connections.read(statements).await,
            _ => connections.write(frame, statements).await,
        }
        .map_err(explain)?;
        Ok((only(rows.remove(0))?, answers(rows)?, flushed))
    }

    fn translate(&self, from: &Statement, ids: &str) -> statement::Statement {
        use statement::Value as To;
        let value = |value: &Value| match value.clone() {
            Value::Number(number) => To::Nullable(number),
            Value::Text(text) => To::Text(Some(text)),
            Value::Numbers(numbers) => To::Numbers(Some(numbers)),
            Value::Texts(texts) => To::Texts(texts),
        };
        let (mut values, mut arrays): (Vec<_>, _) = (from.values.iter().map(value).collect(), Vec::new());
        for column in from.columns.iter().cloned() {
            match column {
                Column::Numbers(numbers) => values.push(To::Nullables(numbers)),
                Column::Texts(texts) => values.push(To::Texts(texts)),
                Column::Ids => {
                    arrays.push(ids.to_owned());
                    continue;
                }
            }
            arrays.push(format!("${}", values.len()));
        }
        let each = format!("* FROM unnest({})", arrays.join(", "));
        let mut sql = from.render(self.qualify(from.sql), |number| format!("= ANY (${number})"), &each);
        if from.is_required {
            let require = self.qualify("plimsoll.require_row()");
            sql = format!(
                "WITH found AS ({sql}) SELECT found.* FROM (SELECT) one LEFT JOIN found ON true WHERE EXISTS (TABLE found) OR {require}"
            );
        }
        statement::Statement { sql: sql.into(), values }
    }
}

fn answers(rows: Vec<Vec<tokio_postgres::Row>>) -> Result<Answers> {
    let cell = |row: &tokio_postgres::Row, place: usize| {
        let cell = match *row.columns()[place].type_() {
            Type::INT8 => row.nullable(place)?.map(Cell::Number),
            Type::TEXT => row.nullable(place)?.map(Cell::Text),
            _ => None,
        };
        Ok(cell.unwrap_or(Cell::Null))
    };
    let row = |row: tokio_postgres::Row| {
        Ok(Row((0..row.len()).map(|place| cell(&row, place)).collect::<Result<_>>()?))
    };
    rows.into_iter().map(|rows| rows.into_iter().map(row).collect()).collect()
}

/// A script that waits long for a lock gives up, so that it holds none for long itself.
fn explain(error: Error) -> Error {
    let must_retry = |cause: &crate::BoxError| {
        let code = cause.downcast_ref().and_then(tokio_postgres::Error::code);
        [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED, SqlState::T_R_SERIALIZATION_FAILURE]
            .iter()
            .any(|known| code == Some(known))
    };
    match error {
        Error::Store(cause) if must_retry(&cause) => Error::Conflict(cause),
        other => other,
    }
}
