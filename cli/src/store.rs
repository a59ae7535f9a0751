//! The STORE argument.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use plimsoll::{Name, Options, Plimsoll, Sqlite};

#[derive(clap::Args)]
pub struct StoreArgument {
    /// The store: the path of a SQLite file
    store: PathBuf,
}

impl StoreArgument {
    /// Opens the store, runs `work` and closes it.
    pub async fn with<T>(
        &self,
        create: bool,
        options: Options,
        work: impl AsyncFnOnce(&Plimsoll<Sqlite>) -> Result<T>,
    ) -> Result<T> {
        // A URL may hold a password, so it is not repeated.
        if self.store.to_string_lossy().contains("://") {
            bail!("the store must be the path of a SQLite file, not a URL");
        }
        options.validate()?;
        let store = match Sqlite::options().create(create).open(&self.store).await {
            Err(error @ plimsoll::Error::NotAStore { .. }) => bail!(error),
            opened => opened.with_context(|| format!("cannot open {:?}", self.store))?,
        };
        let result = async { work(&Plimsoll::with_options(store.clone(), options)?).await }.await;
        store.close().await;
        result
    }
}

/// The library would create a missing stream, but for a reader in a shell it is likelier a typing error.
pub async fn missing_stream(db: &Plimsoll<Sqlite>, stream: &Name) -> Result<Option<String>> {
    let streams: Vec<_> = db.status().await?.into_iter().map(|status| status.stream).collect();
    let known: Vec<_> = streams.iter().take(10).map(Name::to_string).collect();
    let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
    let more = if streams.len() > 10 { " and more" } else { "" };
    Ok((!streams.contains(stream)).then(|| format!("the store has no stream {stream}; it has {known}{more}")))
}
