//! The store's file: where it is, and whether it is still the one that was opened.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::schema;
use crate::{Error, Result};

#[derive(Debug)]
pub struct StoreFile {
    pub path: PathBuf,
    identity: Option<(u64, u64)>,
}

impl StoreFile {
    /// An absolute path stays right if the process changes folder, and is never one of SQLite's special names.
    pub fn locate(path: &Path, may_create: bool) -> Result<PathBuf> {
        let not_ours = |reason: &str| Error::NotAStore { path: path.into(), reason: reason.into() };
        let absolute = std::path::absolute(path).map_err(|error| not_ours(&error.to_string()))?;
        match absolute.metadata() {
            Ok(found) if !found.is_file() => Err(not_ours("it is not a file")),
            // SQLite takes a file of one byte for an empty one, and would overwrite it.
            Ok(found) if found.len() == 1 => Err(not_ours("it is not a SQLite database")),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::store(error)),
            Err(_) if !absolute.parent().is_some_and(Path::is_dir) => {
                Err(not_ours("its folder does not exist"))
            }
            Err(_) if !may_create => Err(not_ours("there is no such file")),
            _ => Ok(absolute),
        }
    }

    pub fn opened(path: PathBuf) -> Self {
        Self { identity: identity(&path), path }
    }

    /// Every transaction starts with this, because either can change while the store is open.
    pub fn check(&self, connection: &Connection) -> Result<()> {
        self.is_there()?;
        schema::version(connection).map(drop)
    }

    /// SQLite would go on committing to a deleted file.
    pub fn is_there(&self) -> Result<()> {
        if identity(&self.path) == self.identity { Ok(()) } else { Err(Error::FileGone) }
    }
}

#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}

/// Elsewhere an open file cannot be deleted.
#[cfg(not(unix))]
fn identity(_: &Path) -> Option<(u64, u64)> {
    None
}
