//! Four writers and a reader, while writers are killed and paused. The verdict comes from the
//! acknowledgements and the table, not from anyone's position.

use plimsoll::rusqlite::Connection;

use super::*;

fn is_ack(line: &str) -> bool {
    line.starts_with(|first: char| first.is_ascii_digit())
}

/// Has a writer take an ID and keep it.
fn hold(writer: &mut Running) -> i64 {
    writer.say("hold");
    writer.until(|line| line.starts_with("holding"))["holding ".len()..].parse().unwrap()
}

fn id_of(entry: &str) -> i64 {
    json_lines(entry)[0]["id"].as_i64().unwrap()
}

#[test]
fn every_acknowledged_entry_is_read_once_and_in_order() {
    let shell = Shell::new(PLIMSOLL);
    shell.run("append store.db orders").ok();
    let start =
        |number| shell.start(env!("CARGO_BIN_EXE_test-writer"), &format!("store.db traces w{number} 1"));
    let mut reader = shell.start(PLIMSOLL, "tail store.db orders --follow --json --trace traces");
    let mut writers: Vec<_> = (0..4).map(start).collect();
    let (mut printed, mut void) = (Vec::new(), Vec::new());

    // Each writer dies twice: at some moment of its work, and while it holds an ID.
    for round in 0..8 {
        let victim = &mut writers[round % 4];
        (0..20).for_each(|_| _ = victim.until(is_ack));
        let held = (round >= 4).then(|| hold(victim));
        victim.signal(Signal::SIGKILL);
        if let Some(held) = held {
            reader.until(|entry| id_of(entry) > held);
            void.push(held);
        }
        printed.extend(std::mem::replace(victim, start(round % 4)).finish().1);
    }

    shell.run("check-trace store.db traces").ok();

    let sleeper = &mut writers[0];
    let held = hold(sleeper);
    sleeper.pause_between_writes(&shell.path("store.db"));
    reader.until(|entry| id_of(entry) > held);
    void.push(held);
    sleeper.signal(Signal::SIGCONT);
    sleeper.say("commit");
    assert_eq!(sleeper.until(|_| true), "evicted");
    sleeper.until(is_ack);

    for writer in writers {
        let (code, lines) = writer.finish();
        assert_eq!(code, Some(0));
        printed.extend(lines);
    }
    let last: i64 = shell.pipe("last", "append store.db orders").ok().trim().parse().unwrap();
    reader.until(|entry| id_of(entry) == last);
    reader.signal(Signal::SIGTERM);

    let entry = |line: Value| format!("{} {}", line["id"], line["data"].as_str().unwrap());
    let read: Vec<_> = json_lines(&reader.finish().1.join("\n")).into_iter().map(entry).collect();
    let sql = Connection::open(shell.path("store.db")).unwrap();
    let mut table =
        sql.prepare("SELECT id || ' ' || CAST(data AS TEXT) FROM plimsoll_log ORDER BY id").unwrap();
    let table: Vec<String> = table.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    assert_eq!(read, table);
    let acknowledged: Vec<_> = printed.iter().filter(|line| is_ack(line)).collect();
    let read: std::collections::HashSet<_> = read.iter().collect();
    assert!(acknowledged.len() > 160 && acknowledged.iter().all(|line| read.contains(line)));
    assert!(void.iter().all(|id| table.iter().all(|row| !row.starts_with(&format!("{id} ")))));

    assert!(shell.run("check-trace store.db traces").ok().lines().count() >= 13);
}

#[test]
fn a_writer_that_is_paused_between_its_writes_blocks_nobody() {
    let shell = Shell::new(PLIMSOLL);
    let mut writer = shell.start(env!("CARGO_BIN_EXE_test-writer"), "store.db traces busy 60");
    writer.until(is_ack);
    let sql = Connection::open(shell.path("store.db")).unwrap();
    for _ in 0..30 {
        writer.pause_between_writes(&shell.path("store.db"));
        sql.execute_batch("BEGIN IMMEDIATE; ROLLBACK").unwrap();
        writer.signal(Signal::SIGCONT);
        writer.until(is_ack);
    }
}
