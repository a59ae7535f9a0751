//! A name stays text in SQL and in a terminal, whatever it holds.

use plimsoll::room::{Draft, RoomStore, Rooms, Settings};
use plimsoll::{Plimsoll, Table};
use plimsoll_servers::PostgresServer;

use super::*;

/// It has no space, at which the tests split arguments, and fits PostgreSQL's 63 bytes.
const ODD: &str = "a'\"`;--\\$$%s?$1@plimsoll.x<b>&\u{1b}[2J\r\n\u{7}\u{9b}\u{202e}é";

#[track_caller]
fn is_harmless(Output { out, err, .. }: &Output) {
    let steers = |letter: char| (letter.is_control() && !"\n\t".contains(letter)) || letter == '\u{202e}';
    assert!(!out.contains(steers) && !err.contains(steers), "{out:?} {err:?}");
}

/// The stream `ODD` has been adopted, with one row.
async fn everything_has_an_odd_name(shell: &Shell, store: &str, db: Plimsoll<impl RoomStore>) {
    let run = |arguments: &str| {
        let output = shell.pipe(ODD.replace('\n', ""), &arguments.replace('#', store).replace('@', ODD));
        is_harmless(&output);
        output
    };
    assert_eq!(json_lines(&run("tail # @ --json").ok()).len(), 1);
    run("trim # @ --through 1").ok();
    run("append # @").fails_with("has no log");

    run("append # log@ --writer @").ok();
    run("tail # log@ --cursor @").ok();
    assert_eq!(json_lines(&run("tail # log@ --json").ok())[0]["writer"], ODD);
    assert_eq!(json_lines(&run("cursor list # log@ --json").ok())[0]["cursor"], ODD);
    let writer = db.writer(&format!("log{ODD}"), ODD).await.unwrap();
    let _held = writer.reserve(1).await.unwrap();
    assert!(run("status #").ok().contains("held back by writer"));
    assert_eq!(json_lines(&run("status # --json").ok())[1]["blocker"]["writer"], ODD);
    run("append # log@ --writer @").fails_with("already named");
    for change in [
        "evict # log@ @",
        "cursor reset # log@ @ --to start",
        "trim # log@ --through 2",
        "cursor delete # log@ @",
        "new-history # log@",
    ] {
        run(change).ok();
    }

    let rooms = Rooms::open(&db, &format!("rooms{ODD}"), Settings::default()).await.unwrap();
    rooms
        .get_or_create(ODD)
        .await
        .unwrap()
        .send(Draft::state(ODD, ODD, ODD, ODD).transaction(ODD))
        .await
        .unwrap();
    assert_eq!(json_lines(&run("room state # rooms@ @ --json").ok())[0]["state_key"], ODD);
    for command in
        ["room list # rooms@", "room state # rooms@ @", "room compress # rooms@ @", "room delete # rooms@ @"]
    {
        run(command).ok();
    }
    for mistake in [
        "tail # x@",
        "room state # rooms@ x@",
        "cursor delete # log@ @",
        "status # @",
        "tail # log@ --after @",
        "@",
    ] {
        run(mistake).fails_with("error");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn on_sqlite() {
    let shell = Shell::new(PLIMSOLL);
    let (db, name) = (plimsoll::open(shell.path("s.db")).await.unwrap(), ODD.replace('"', "\"\""));
    let create = format!(
        "CREATE TABLE \"{name}\" (\"{name}\" INTEGER PRIMARY KEY); INSERT INTO \"{name}\" VALUES (1)"
    );
    db.store().transact(move |sql| Ok(sql.execute_batch(&create)?)).await.unwrap();
    db.adopt(ODD, Table::new(ODD, ODD)).await.unwrap();
    everything_has_an_odd_name(&shell, "s.db", db).await;
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn on_postgres() {
    let (server, name) = (PostgresServer::start(), format!("\"{}\"", ODD.replace('"', "\"\"")));
    server
        .psql(
            "app",
            &format!("CREATE TABLE {name} ({name} bigserial PRIMARY KEY); INSERT INTO {name} DEFAULT VALUES"),
        )
        .unwrap();
    let db = plimsoll::connect(&server.url()).await.unwrap();
    db.adopt(ODD, Table::new(&name, ODD)).await.unwrap();
    let refused = server.psql("app", &format!("INSERT INTO {name} DEFAULT VALUES")).unwrap_err();
    assert!(refused.contains("did not take the row's ID"), "{refused}");
    // The URL has an @, which stands for the name in the arguments.
    let url = format!("postgres://127.0.0.1:{}/shop?user=app", server.port);
    everything_has_an_odd_name(&Shell::new(PLIMSOLL), &url, db).await;
}

#[test]
fn in_files_and_in_their_names() {
    let (shell, writer) = (Shell::new(PLIMSOLL), ODD.replace(['\r', '\n'], ""));
    std::fs::write(
        shell.path(ODD),
        format!("0 POSITION events {writer} 1 1\n0 RDATA events b 5 {writer}\n9000 PING\n"),
    )
    .unwrap();
    shell.run("append s.db orders").ok();
    for (arguments, code) in [
        ("synapse audit @", 1),
        ("synapse audit @ --json", 1),
        ("synapse token @", 2),
        ("synapse status @", 2),
        ("replay @", 2),
        ("check-trace s.db @", 2),
        ("status @", 2),
    ] {
        let output = shell.run(&arguments.replace('@', ODD));
        is_harmless(&output);
        assert_eq!(output.code, Some(code), "{output:?}");
    }
}
