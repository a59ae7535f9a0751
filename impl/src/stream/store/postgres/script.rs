//! Scripts on PostgreSQL. BEGIN, the statements and COMMIT are all sent before the first answer is read.

use std::sync::Arc;

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Grant, Ticket};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::Postgres;
use super::connections::{Frame, only};
use super::statement::{self, Columns, statement};
use crate::store::script::{Answers, Cell, Column, Dialect, Row, Scripted, Statement, Value};
use crate::{Error, Result};

impl Scripted for Postgres {
    const DIALECT: Dialect = Dialect::Postgres;

    fn qualify(&self, sql: &str) -> String {
        self.0.connections.schema().qualify(sql)
    }

    async fn read_script(&self, script: Vec<Statement>) -> Result<Answers> {
        let statements = script.iter().map(|statement| self.translate(statement, "")).collect();
        answers(self.0.connections.transact(Frame::Snapshot, statements).await)
    }

    async fn write_script(&self, script: Vec<Statement>) -> Result<Answers> {
        let statements = script.iter().map(|statement| self.translate(statement, "")).collect();
        answers(self.0.connections.transact(Frame::Script, statements).await)
    }

    async fn append_script(
        &self,
        stream: &Name,
        ticket: Ticket,
        count: u32,
        script: Arc<[Statement]>,
    ) -> Result<(Grant, Answers)> {
        let (key, Ticket { incarnation, attempt, .. }) = (self.stream(stream).await?.key, ticket);
        let take = "SELECT * FROM plimsoll.take_for_script($1, $2, $3, $4::integer)";
        let ids = self.qualify(&format!(
            "(SELECT ids FROM plimsoll.writes WHERE (stream, incarnation, attempt) = ({key}, {incarnation}, {}))",
            statement::Value::from(attempt).literal()
        ));
        let rest = script.iter().map(|statement| self.translate(statement, &ids));
        let statements =
            [statement!(take, key, incarnation, attempt, count)].into_iter().chain(rest).collect();
        let mut rows = self.0.connections.transact(Frame::Script, statements).await.map_err(explain)?;
        let taken = only(rows.remove(0))?;
        Ok((Grant::new(taken.column(0)?, taken.column(1)?), answers(Ok(rows))?))
    }
}

impl Postgres {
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

fn answers(rows: Result<Vec<Vec<tokio_postgres::Row>>>) -> Result<Answers> {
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
    rows.map_err(explain)?.into_iter().map(|rows| rows.into_iter().map(row).collect()).collect()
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
