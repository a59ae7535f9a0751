//! A server's folder, kept in memory so that nothing is left behind when the tests end.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use super::Home;

/// Each folder before what is in it, and each file with its bytes.
pub(crate) struct Snapshot(Vec<(PathBuf, Option<Vec<u8>>)>);

impl Snapshot {
    pub fn of(home: &Home, folder: &str) -> Self {
        let (mut entries, mut unread) = (Vec::new(), vec![PathBuf::from(folder)]);
        while let Some(name) = unread.pop() {
            let path = home.folder.path().join(&name);
            if path.is_dir() {
                unread.extend(path.read_dir().unwrap().map(|entry| name.join(entry.unwrap().file_name())));
            }
            entries.push((name, path.is_file().then(|| fs::read(&path).unwrap())));
        }
        Self(entries)
    }

    pub fn restore(&self, home: &Home) {
        for (name, bytes) in &self.0 {
            let path = home.folder.path().join(name);
            match bytes {
                Some(bytes) => fs::write(&path, bytes).unwrap(),
                None => DirBuilder::new().mode(0o700).create(&path).unwrap(),
            }
            home.give(&path);
        }
    }
}
