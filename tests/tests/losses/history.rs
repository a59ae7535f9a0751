//! A move of the store that loses nothing needs no operator. One that loses commits cannot pass unseen.
//!
//! Each move carries two stores: the usual one, on which no process runs, and one in the schema `live`.

use plimsoll::store::Store;
use plimsoll_servers::Proxy;

use super::tokens::{Tokens, as_text};
use super::*;

/// How a server comes to stand in for another.
#[derive(Clone, Copy)]
enum Move {
    Dump,
    Recovery,
    Promotion,
    Files,
    Upgrade,
}

impl Move {
    /// A server that has what `old` has now, and does not run yet.
    fn back_up(self, old: &mut PostgresServer) -> PostgresServer {
        match self {
            Self::Dump => old.dump_and_restore(),
            Self::Recovery => old.point_in_time(),
            Self::Promotion => old.copy(true),
            Self::Files => old.copy(false),
            Self::Upgrade => old.upgrade(),
        }
    }

    fn replace(self, old: &mut PostgresServer, new: &mut PostgresServer) {
        old.crash();
        // Otherwise it would begin by flushing each of the thousand files that were copied.
        new.configure("fsync = off");
        new.resume();
        new.configure("fsync = on");
        new.sql("SELECT pg_reload_conf()");
        new.wait_until("SELECT current_setting('fsync')::boolean");
        match self {
            Self::Promotion => new.promote(),
            _ => new.wait_until("SELECT NOT pg_is_in_recovery()"),
        }
    }
}

async fn open_live(url: &str, options: Options) -> Plimsoll<Postgres> {
    Plimsoll::with_options(Postgres::options().schema("live").connect(url).await.unwrap(), options).unwrap()
}

/// Four processes that run through the move. They reach the server through a proxy.
struct Live {
    proxy: Proxy,
    writer: Writer<Postgres>,
    reader: Reader<Postgres>,
    cursor: Cursor<Postgres>,
    room: Room,
    /// Of the entry that they have all had.
    first: Receipt,
}

impl Live {
    async fn on(server: &PostgresServer, options: Options) -> Self {
        let proxy = Proxy::to(server.port);
        let process = async || open_live(&proxy.url(), options.clone()).await;
        let reader = process().await.reader("log").await.unwrap();
        let cursor = process().await.reader("log").await.unwrap().cursor("c").await.unwrap();
        let writer = process().await.writer("log", "a").await.unwrap();
        let room = open_rooms(&process().await).await.get_or_create("lobby").await.unwrap();
        let first = writer.append("one").await.unwrap();
        say(&room, "one").await;
        reaches(&reader, &first).await;
        cursor.ack(soon(cursor.next_batch()).await.unwrap().position).await.unwrap();
        Self { proxy, writer, reader, cursor, room, first }
    }

    async fn send(&self) -> Result<()> {
        patiently(async || self.room.send(Draft::message("ada", "text", "more")).await.map(drop)).await
    }

    /// They are the first to come to their store on `new`.
    async fn assert_that_they_go_on(&self, new: &PostgresServer) {
        self.proxy.redirect(new.port);
        let second = patiently(async || self.writer.append("two").await).await.unwrap();
        let mut entries = self.reader.subscribe(self.first.id().position());
        assert_eq!(patiently(async || entries.next().await.unwrap()).await.unwrap().id, second.id());
        let batch = patiently(async || self.cursor.next_batch().await).await.unwrap();
        assert_eq!(ids(&batch.entries), [second.id().get()]);
        self.cursor.ack(batch.position).await.unwrap();
        self.reader.wait_for(&as_text(self.first.token()), SOON).await.unwrap();
        self.send().await.unwrap();
    }

    /// Each learns of commits that the backup lacks. Returns those that the cursor has yet to acknowledge.
    async fn go_beyond_the_backup(&self) -> Batch {
        reaches(&self.reader, &self.writer.append_all(["lost"; 100]).await.unwrap()).await;
        say(&self.room, "lost").await;
        soon(self.cursor.next_batch()).await.unwrap()
    }

    /// They come to `new` only after new writes have covered the `lost` IDs.
    async fn assert_that_they_refuse(&self, new: &PostgresServer, lost: Batch) {
        let db = open_live(&new.url(), Options::default()).await;
        let newcomer = db.writer("log", "new").await.unwrap();
        let covering = newcomer.append_all(["new"; 300]).await.unwrap();
        self.proxy.redirect(new.port);

        for (call, result) in [
            ("read", patiently(async || self.reader.read(lost.after).await.map(drop)).await),
            ("next_batch", patiently(async || self.reader.next_batch(lost.position).await.map(drop)).await),
            ("ack", patiently(async || self.cursor.ack(lost.position).await).await),
            ("append", patiently(async || self.writer.append("more").await.map(drop)).await),
            ("send", self.send().await),
        ] {
            assert!(has_changed(&result), "{call}: {result:?}");
        }
        assert_eq!(position_of(&db, "log", "c").await, lost.after);
        let delivered = next(&mut newcomer.reader().subscribe(lost.after), 300).await;
        assert_eq!(delivered, Vec::from_iter(covering.ids().iter().map(Id::get)));
    }
}

fn has_changed<T>(result: &Result<T>) -> bool {
    matches!(result, Err(error @ Error::Refused(_)) if error.to_string().contains("history has changed"))
}

async fn that_loses_nothing_needs_no_operator(way: Move) {
    let mut old = PostgresServer::start();
    let tokens = Tokens::of_two_entries(&open(&old.url()).await).await;
    let live = Live::on(&old, Options::default()).await;
    // So that not even a renewal is lost.
    live.proxy.refuse();
    old.wait_until("SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity WHERE usename = 'app'");
    let mut new = way.back_up(&mut old);
    way.replace(&mut old, &mut new);

    let printed = Shell::new(PLIMSOLL).run(&format!("tail {} log", admit_monitor(&new))).ok();
    assert_eq!(data_in(&printed), ["one", "two"], "a role that only reads may be the first to come");
    tokens.check(&open(&new.url()).await).await;
    live.assert_that_they_go_on(&new).await;
}

async fn that_loses_commits_is_refused_by_all_who_were_told_of_them(way: Move) {
    let mut old = PostgresServer::start();
    let (db, live) = (open_with(&old.url(), lease_of(2)).await, Live::on(&old, lease_of(2)).await);
    let back_up = async || {
        // A dump has no WAL, and vouches for a token with a gap only if the roster has changed since.
        if let Move::Dump = way {
            db.writer("log", "passer-by").await.unwrap().close().await.unwrap();
        }
        way.back_up(&mut old)
    };
    let (tokens, mut new) = Tokens::around(&db, back_up).await;
    let lost = live.go_beyond_the_backup().await;
    drop(db);
    way.replace(&mut old, &mut new);

    live.assert_that_they_refuse(&new, lost).await;
    tokens.check(&open(&new.url()).await).await;
}

macro_rules! stories {
    ($($module:ident: $way:ident),*; $stories:tt) => {$(
        mod $module {
            stories!(@ $way $stories);
        }
    )*};
    (@ $way:ident [$($story:ident),*]) => {$(
        #[tokio::test(flavor = "multi_thread")]
        #[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
        async fn $story() {
            super::$story(super::Move::$way).await;
        }
    )*};
}

stories!(
    a_dump_and_restore: Dump, a_recovery_to_a_point_in_time: Recovery, a_promotion: Promotion, a_copy_of_the_files: Files;
    [that_loses_nothing_needs_no_operator, that_loses_commits_is_refused_by_all_who_were_told_of_them]
);
stories!(an_upgrade: Upgrade; [that_loses_nothing_needs_no_operator]);

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_paused_reader_that_hears_of_lost_commits_gets_every_new_row_or_a_refusal() {
    let mut old = PostgresServer::start();
    let (proxy, process) = (Proxy::to(old.port), Pausable::new());
    let writer = open_with(&old.url(), lease_of(2)).await.writer("log", "a").await.unwrap();
    let db = process.spawn(Postgres::process(proxy.url(), Options::default())).await.unwrap();
    let bus = db.store().bus().unwrap();
    let reading = process.spawn(async move {
        let (mut entries, mut count) = (db.reader("log").await?.subscribe(Position::BEGINNING), 0);
        loop {
            match entries.next().await.unwrap() {
                Ok(entry) if entry.data == b"last" => return Ok(count),
                Ok(_) => count += 1,
                Err(error) if error.is_lasting() => return Err(error),
                Err(_) => sleep(MOMENT / 25).await,
            }
        }
    });
    eventually(async || bus.is_connected()).await;
    sleep(MOMENT / 5).await;

    // The standby has all that the reader has asked the server about.
    let pause = process.pause().await;
    let mut new = Move::Promotion.back_up(&mut old);
    for _ in 0..100 {
        writer.append("lost").await.unwrap();
    }
    sleep(MOMENT / 2).await;
    drop(writer);
    Move::Promotion.replace(&mut old, &mut new);
    proxy.redirect(new.port);
    drop(pause);
    sleep(MOMENT).await;

    let newcomer = open(&new.url()).await.writer("log", "b").await.unwrap();
    newcomer.append_all(["new"; 300]).await.and(newcomer.append("last").await).unwrap();
    let read = soon(reading).await.unwrap();
    assert!(matches!(read, Ok(300)) || has_changed(&read), "{read:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_role_that_only_reads_can_tail_right_after_a_restart_or_a_crash() {
    let (mut server, shell) = (PostgresServer::start(), Shell::new(PLIMSOLL));
    shell.pipe("one\ntwo\n", &format!("append {} log", server.url())).ok();
    let tail = format!("tail {} log", admit_monitor(&server));
    for end in [PostgresServer::stop, PostgresServer::crash] {
        end(&mut server);
        server.resume();
        assert_eq!(data_in(&shell.run(&tail).ok()), ["one", "two"]);
    }
}

mod a_copied_sqlite_file {
    use super::*;
    use crate::sqlite_files::copy;

    fn back_up(site: &Site<Sqlite>) -> String {
        let backup = site.shell.path("backup.db").display().to_string();
        rusqlite::Connection::open(&site.address).unwrap().execute("VACUUM INTO ?", [&backup]).unwrap();
        backup
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn loses_nothing_while_no_process_runs() {
        let site = Site::<Sqlite>::new();
        let db = site.open().await;
        let tokens = Tokens::of_two_entries(&db).await;
        db.store().close().await;
        copy(&site, "store.db", "moved.db");
        tokens.check(&plimsoll::open(site.shell.path("moved.db")).await.unwrap()).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn loses_nothing_and_leaves_running_processes_with_the_original() {
        let site = Site::<Sqlite>::new();
        let db = site.open().await;
        let tokens = Tokens::of_two_entries(&db).await;
        tokens.check(&plimsoll::open(back_up(&site)).await.unwrap()).await;
        tokens.check(&db).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn loses_commits_while_no_process_runs() {
        let site = Site::<Sqlite>::new();
        let db = Sqlite::process(site.address.clone(), lease_of(2)).await;
        let (tokens, _) = Tokens::around(&db, async || back_up(&site)).await;
        db.store().close().await;
        copy(&site, "backup.db", "store.db");
        tokens.check(&site.open().await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn lacks_the_commits_that_running_processes_went_on_to_make() {
        let site = Site::<Sqlite>::new();
        let db = Sqlite::process(site.address.clone(), lease_of(2)).await;
        let (tokens, backup) = Tokens::around(&db, async || back_up(&site)).await;
        let _running = db.writer("log", "a").await.unwrap();
        tokens.check(&plimsoll::open(backup).await.unwrap()).await;
    }
}

/// The slow append has written all but its commit when the quick one overtakes it, and the standby gets only the quick one.
#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_lost_commit_below_one_that_survived_is_refused_even_after_the_new_primary_has_crashed() {
    for crashes in [false, true] {
        let mut primary = PostgresServer::start();
        let join =
            async |name| open_with(&primary.url(), never_polling()).await.writer("log", name).await.unwrap();
        let (slow, quick, gate) =
            (join("slow").await, join("quick").await, connect(&primary.url()).await.unwrap());
        let delay = "CREATE FUNCTION delay() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
                     CREATE CONSTRAINT TRIGGER delay AFTER INSERT ON plimsoll.log INITIALLY DEFERRED
                     FOR EACH ROW WHEN (NEW.writer = 'slow') EXECUTE FUNCTION delay();
                     SELECT pg_advisory_lock(7)";
        gate.batch_execute(delay).await.unwrap();
        let lost = tokio::spawn(async move { slow.append("lost").await.unwrap() });
        primary.wait_until("SELECT count(*) = 1 FROM pg_locks WHERE NOT granted");
        quick.append("kept").await.unwrap();
        let mut standby = Move::Promotion.back_up(&mut primary);
        gate.batch_execute("SELECT pg_advisory_unlock(7)").await.unwrap();
        let lost = lost.await.unwrap();

        Move::Promotion.replace(&mut primary, &mut standby);
        if crashes {
            standby.sql("CREATE TABLE other_work AS SELECT generate_series(1, 10000)");
            standby.crash();
            standby.resume();
        }
        let reader = open(&standby.url()).await.reader("log").await.unwrap();
        fails_with(reader.wait_for(lost.token(), SOON).await, "history has changed");
    }
}
