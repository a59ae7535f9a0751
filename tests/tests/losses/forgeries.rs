//! Whoever may only send on a bus cannot move readers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use plimsoll::bus::{Bus, RedisBus};
use plimsoll::store::Store;
use plimsoll_servers::RedisServer;

use super::*;

/// A writer's open ID, with a later one that has committed.
struct Gap<S: Kind> {
    open: Reservation<S>,
    later: Receipt,
}

impl<S: Kind> Gap<S> {
    async fn of(writer: &Writer<S>) -> Self {
        Self { open: writer.reserve(1).await.unwrap(), later: writer.append("later").await.unwrap() }
    }

    /// Claims that the gap has closed: one made up, and one made of a message that was overheard.
    fn forgeries(&self, overheard: &str) -> [String; 2] {
        let (history, end) = (self.later.token().history().get(), self.later.id());
        let made_up = format!(
            r#"{{"plimsoll":1,"from":1,"stream":"log","announcement":{{"history":{history},"incarnation":1,"epoch":1,"seen":{end},"max":{end},"upto":{end},"finished":[]}}}}"#
        );
        let altered =
            [r#""seen":"#, r#""max":"#, r#""upto":"#].iter().fold(overheard.to_owned(), |text, field| {
                let (before, after) = text.split_once(field).unwrap();
                format!(
                    "{before}{field}{end}{}",
                    after.trim_start_matches(|letter: char| letter.is_ascii_digit())
                )
            });
        [made_up, altered]
    }

    async fn assert_that_it_holds(self, readers: &[Reader<S>]) {
        sleep(MOMENT).await;
        let (open, reached) = (self.open.id(), Vec::from_iter(readers.iter().map(Reader::upto)));
        assert!(
            reached.iter().all(|&upto| upto < open.position()),
            "{open} is open, and they are at {reached:?}"
        );
        self.open.append("open").await.unwrap();
        for reader in readers {
            let mut entries = reader.subscribe(Position::BEGINNING);
            assert_eq!(next(&mut entries, 2).await, [open.get(), self.later.id().get()]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_notify_by_a_role_that_may_only_connect_or_read_moves_no_reader_past_an_open_id() {
    let server = PostgresServer::start();
    let writing = open(&server.url()).await;
    let writer = writing.writer("log", "a").await.unwrap();
    server.sql("CREATE ROLE guest LOGIN");
    let mut readers = Vec::new();
    for url in [server.url(), admit_monitor(&server)] {
        let db = open(&url).await;
        readers.push(db.reader("log").await.unwrap());
        eventually(async || [&db, &writing].iter().all(|db| db.store().bus().unwrap().is_connected())).await;
    }
    let mut listener = sqlx::postgres::PgListener::connect(&server.url_for("guest", "shop")).await.unwrap();
    listener.listen("plimsoll").await.unwrap();

    let gap = Gap::of(&writer).await;
    let overheard = loop {
        let message = soon(listener.recv()).await.unwrap();
        if message.payload().contains("upto") {
            break message;
        }
    };
    for role in ["guest", "monitor"] {
        for forgery in gap.forgeries(overheard.payload()) {
            server.psql(role, &format!("NOTIFY plimsoll, '{forgery}'")).unwrap();
        }
    }
    gap.assert_that_it_holds(&readers).await;
}

async fn assert_that_a_publish_moves_no_reader<S: Kind>(site: Site<S>) {
    let redis = RedisServer::start();
    let buses = [(); 2].map(|()| RedisBus::new(&redis.url(), "shop").unwrap());
    let process = |bus: &RedisBus| S::process(site.address.clone(), Options::default().bus(bus.clone()));
    let writer = process(&buses[0]).await.writer("log", "a").await.unwrap();
    let reader = process(&buses[1]).await.reader("log").await.unwrap();
    eventually(async || buses.iter().all(Bus::is_connected)).await;
    let mut socket = TcpStream::connect(("127.0.0.1", redis.port)).unwrap();
    socket.set_read_timeout(Some(SOON)).and(socket.write_all(b"SUBSCRIBE shop\r\n")).unwrap();
    let mut heard = BufReader::new(socket).lines().map(Result::unwrap);
    heard.find(|line| line == ":1").unwrap();

    let gap = Gap::of(&writer).await;
    for forgery in gap.forgeries(&heard.find(|line| line.contains("upto")).unwrap()) {
        redis.command(&["PUBLISH", "shop", &forgery]);
    }
    gap.assert_that_it_holds(&[reader]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(all(has_postgres, has_redis)), ignore = "needs PostgreSQL and Redis")]
async fn a_publish_on_redis_moves_no_reader_of_postgres_past_an_open_id() {
    assert_that_a_publish_moves_no_reader(Site::<Postgres>::new()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_redis), ignore = "needs Redis")]
async fn a_publish_on_redis_moves_no_reader_of_sqlite_past_an_open_id() {
    assert_that_a_publish_moves_no_reader(Site::<Sqlite>::new()).await;
}
