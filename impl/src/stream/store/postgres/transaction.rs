//! All that plimsoll needs of a user's driver: running one statement in their transaction.

use super::errors::meaning_of;
use crate::{BoxError, Error, Result};

/// An open transaction of yours on the store's database: a `tokio_postgres::Transaction`, or with the `sqlx`
/// feature a `sqlx::Transaction`. For one of deadpool's, pass `&mut *transaction`.
pub trait Transaction: sealed::Ask {}

pub(super) mod sealed {
    pub trait Ask: Send {
        /// Runs `sql`, which answers with one text or NULL.
        fn ask(&mut self, sql: String) -> impl Future<Output = crate::Result<Option<String>>> + Send;
    }
}

impl Transaction for tokio_postgres::Transaction<'_> {}

impl sealed::Ask for tokio_postgres::Transaction<'_> {
    async fn ask(&mut self, sql: String) -> Result<Option<String>> {
        let answer = self.query_typed_one(&sql, &[]).await.and_then(|row| row.try_get(0));
        answer.map_err(|error| {
            let refusal =
                error.as_db_error().map(|cause| (cause.code().code().to_owned(), cause.message().to_owned()));
            explain(refusal, error.into())
        })
    }
}

#[cfg(feature = "sqlx")]
impl Transaction for sqlx::Transaction<'_, sqlx::Postgres> {}

#[cfg(feature = "sqlx")]
impl sealed::Ask for sqlx::Transaction<'_, sqlx::Postgres> {
    async fn ask(&mut self, sql: String) -> Result<Option<String>> {
        use sqlx::{Executor, Row};
        let rows = self.fetch_all(sqlx::raw_sql(sqlx::AssertSqlSafe(sql))).await;
        let answer = rows.and_then(|rows| rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0));
        answer.map_err(|error| {
            let refusal = error
                .as_database_error()
                .and_then(|cause| Some((cause.code()?.into_owned(), cause.message().to_owned())));
            explain(refusal, error.into())
        })
    }
}

fn explain(refusal: Option<(String, String)>, error: BoxError) -> Error {
    match refusal {
        Some((code, _)) if code.starts_with("40") => Error::Conflict(error),
        Some((code, _)) if code == "3F000" => {
            Error::Invalid("the transaction is in another database than the stream".into())
        }
        Some((code, message)) => meaning_of(&code, &message, error),
        None => Error::Store(error),
    }
}
