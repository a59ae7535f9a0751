//! What is done to SQLite's files behind its back ends in an error, and never in an ID that is acknowledged twice.

use std::fs;

use super::*;

/// By another process, since closing a file here would drop this one's locks on it.
pub fn copy(site: &Site<Sqlite>, from: &str, to: &str) {
    Output::of(&mut site.shell.command("cp", &format!("{from} {to}")), "").ok();
}

/// A store with one entry in its file.
fn store() -> Site<Sqlite> {
    let site = Site::new();
    site.shell.pipe("old\n", "append store.db log").ok();
    site
}

/// A writer that has acknowledged two lines, and waits for more.
fn running_writer(site: &Site<Sqlite>) -> Running {
    let mut writer = site.start("append store.db log --writer first --lease 2s");
    for line in ["one", "two"] {
        writer.say(line);
        writer.until(|_| true);
    }
    writer
}

#[tokio::test]
async fn a_file_with_two_hard_links_is_refused() {
    let site = store();
    let writer = running_writer(&site);
    fs::hard_link(&site.address, site.shell.path("link.db")).unwrap();

    let second = site.shell.pipe("three\nfour\n", "append link.db log");
    assert_eq!((second.code, &*second.out), (Some(2), ""), "the first has acknowledged {:?}", writer.printed);
    drop(writer);
    for name in ["store.db", "link.db"] {
        assert!(plimsoll::open(site.shell.path(name)).await.unwrap_err().is_lasting());
    }
    fs::remove_file(site.shell.path("link.db")).unwrap();
    assert_eq!(data_in(&site.run("tail store.db log").ok()), ["old", "one", "two"]);
}

fn assert_that_nothing_is_lost_without(files: &[&str]) {
    let site = store();
    let mut writer = running_writer(&site);
    files.iter().for_each(|name| fs::remove_file(site.shell.path(name)).unwrap());

    let second = site.shell.pipe("other\n", "append store.db log --writer second");
    writer.say("three");
    let (code, first) = writer.finish();
    let is_new = |id: &str| !first.iter().any(|acknowledged| acknowledged == id);
    assert!(
        second.out.lines().all(is_new),
        "the first has acknowledged {first:?}, and the second {second:?}"
    );
    assert_eq!((code, first.len()), (Some(2), 2), "the writer has noticed nothing; the second: {second:?}");

    let mut expected = vec!["old", "one", "two"];
    expected.extend(second.out.lines().map(|_| "other"));
    assert_eq!(data_in(&site.run("tail store.db log").ok()), expected);
}

#[test]
fn a_writer_whose_wal_is_deleted_fails_and_keeps_what_it_acknowledged() {
    assert_that_nothing_is_lost_without(&["store.db-wal"]);
}

#[test]
fn a_writer_whose_wal_and_shared_memory_are_deleted_fails_and_keeps_what_it_acknowledged() {
    assert_that_nothing_is_lost_without(&["store.db-wal", "store.db-shm"]);
}

#[test]
fn a_writer_fails_once_a_backup_is_copied_over_its_file() {
    let site = store();
    copy(&site, "store.db", "backup.db");
    site.shell.pipe("not in the backup\n", "append store.db log").ok();
    let mut writer = running_writer(&site);

    copy(&site, "backup.db", "store.db");
    writer.say("three");
    let (code, acknowledged) = writer.finish();
    assert_eq!((code, acknowledged.len()), (Some(2), 2));
}
