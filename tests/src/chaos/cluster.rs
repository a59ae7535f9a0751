//! The servers and processes of one run.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::Programs;
use plimsoll_servers::{PATIENCE, PostgresServer, Process, Proxy, RedisServer};

pub const WRITERS: [&str; 4] = ["writer-0", "writer-1", "writer-2", "writer-3"];
pub const READERS: [&str; 3] = ["reader-0", "reader-1", "naive"];

pub struct Cluster<'a> {
    pub writers: Vec<Process>,
    pub readers: Vec<Process>,
    /// Every worker reaches the primary through this, as through a virtual address.
    pub proxy: Proxy,
    pub primary: PostgresServer,
    standby: PostgresServer,
    pub redis: RedisServer,
    pub programs: Programs<'a>,
    folder: tempfile::TempDir,
}

impl<'a> Cluster<'a> {
    pub fn start(programs: Programs<'a>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        let mut primary = PostgresServer::start();
        let tables = "CREATE TABLE orders (id bigserial PRIMARY KEY, data text);
                      CREATE TABLE totals AS SELECT 0::bigint AS count, 0::bigint AS sum";
        primary.psql("app", tables).unwrap();
        let adopt = Command::new(programs.plimsoll)
            .args(["adopt", &primary.url(), "orders", "orders"])
            .output()
            .unwrap();
        assert!(adopt.status.success(), "{adopt:?}");

        primary.environment = fake_clock(folder.path().join("clock-server"));
        // A slow WAL writer lets a crash lose more of what was not committed.
        primary.restart_with("synchronous_standby_names = '*'\nwal_writer_delay = 10s\nmax_wal_size = 128MB\nwal_keep_size = 64MB");
        let (standby, proxy, redis) = (primary.standby(), Proxy::to(primary.port), RedisServer::start());
        let mut this = Self {
            writers: Vec::new(),
            readers: Vec::new(),
            proxy,
            primary,
            standby,
            redis,
            programs,
            folder,
        };
        // Otherwise a clock that did not move would pass for a fault that was survived.
        let tomorrow = this.primary.sql("SELECT now() + interval '1 day'");
        this.set_clock("server", 86_400);
        this.primary.wait_until(&format!(
            "SELECT now() BETWEEN '{tomorrow}' AND timestamptz '{tomorrow}' + interval '1 hour'"
        ));
        this.writers = WRITERS.iter().map(|role| this.spawn(role)).collect();
        this.readers = READERS.iter().map(|role| this.spawn(role)).collect();
        this
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts again each writer that was killed. A worker that has ended by itself has failed.
    pub fn revive(&mut self) {
        for (place, role) in WRITERS.iter().enumerate() {
            if let Some(status) = self.writers[place].0.try_wait().unwrap() {
                assert!(
                    status.signal() == Some(Signal::SIGKILL as i32),
                    "{role} ended with {status}:\n{}",
                    self.logs()
                );
                self.writers[place] = self.spawn(role);
            }
        }
        assert!(self.readers.iter_mut().all(Process::is_running), "a reader has ended:\n{}", self.logs());
    }

    pub fn crash_primary(&mut self) {
        self.primary.crash();
        self.primary.resume();
        self.primary.wait_for_standby();
    }

    /// Commits wait until the new primary has a standby of its own.
    pub fn fail_over(&mut self) {
        self.primary.crash();
        self.proxy.redirect(self.standby.port);
        self.standby.promote();
        let next = self.standby.standby();
        self.primary = std::mem::replace(&mut self.standby, next);
    }

    /// Sets a wall clock this many seconds off. The name is `server` or a worker's role.
    pub fn set_clock(&self, name: &str, offset: i64) {
        fs::write(self.path("clock"), format!("{offset:+}\n")).unwrap();
        fs::rename(self.path("clock"), self.path(&format!("clock-{name}"))).unwrap();
    }

    pub fn entries(&self) -> usize {
        self.primary
            .sql("SELECT (SELECT count(*) FROM orders) + (SELECT count(*) FROM plimsoll.log)")
            .parse()
            .unwrap()
    }

    /// Lets the writers leave, and the readers reach the last row.
    pub fn wind_down(&mut self) {
        self.revive();
        self.writers.iter_mut().for_each(|writer| drop(writer.0.stdin.take()));
        self.wait("the writers to leave", |this| {
            this.writers.iter_mut().for_each(|writer| writer.signal(Signal::SIGCONT));
            !this.writers.iter_mut().any(Process::is_running)
        });
        let is_fine = |status: std::process::ExitStatus| status.success() || status.signal().is_some();
        assert!(self.writers.iter_mut().all(|writer| is_fine(writer.0.wait().unwrap())), "{}", self.logs());
        self.primary.wait_until("SELECT count(*) = 0 FROM plimsoll.writers");
        self.primary.wait_until("SELECT position >= (SELECT max(id) FROM orders) FROM plimsoll.cursors");
        for (stream, table) in [("log", "plimsoll.log"), ("orders", "orders")] {
            let last =
                format!("read {stream} {} ", self.primary.sql(&format!("SELECT max(id) FROM {table}")));
            self.wait("the readers to catch up", |this| {
                READERS[..2].iter().all(|role| this.output(role).contains(&last))
            });
        }
        self.readers.clear();
    }

    pub fn output(&self, role: &str) -> String {
        fs::read_to_string(self.path(&format!("{role}.out"))).unwrap()
    }

    pub fn log(&self, role: &str) -> String {
        fs::read_to_string(self.path(&format!("{role}.log"))).unwrap()
    }

    /// The end of each worker's log.
    pub fn logs(&self) -> String {
        let end = |role: &&str| {
            let log = self.log(role);
            format!(
                "{role}:\n{}\n",
                log.lines().skip(log.lines().count().saturating_sub(8)).collect::<Vec<_>>().join("\n")
            )
        };
        WRITERS.iter().chain(&READERS).map(end).collect()
    }

    fn wait(&mut self, what: &str, mut is_done: impl FnMut(&mut Self) -> bool) {
        let started = Instant::now();
        while !is_done(self) {
            assert!(started.elapsed() < PATIENCE, "waited in vain for {what}:\n{}", self.logs());
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn spawn(&self, role: &str) -> Process {
        let file = |ending| {
            File::options().create(true).append(true).open(self.path(&format!("{role}.{ending}"))).unwrap()
        };
        let mut worker = Command::new(self.programs.chaos);
        worker.args(["worker", role, &self.proxy.url(), &self.redis.url()]).arg(self.path("traces"));
        worker.envs(fake_clock(self.path(&format!("clock-{role}"))));
        Process(worker.stdin(Stdio::piped()).stdout(file("out")).stderr(file("log")).spawn().unwrap())
    }
}

/// With libfaketime, a process's wall clock is off by what `file` says. Its monotonic clock stays true.
fn fake_clock(file: PathBuf) -> Vec<(&'static str, OsString)> {
    if !file.exists() {
        fs::write(&file, "+0\n").unwrap();
    }
    vec![
        ("LD_PRELOAD", env!("FOUND_PLIMSOLL_FAKETIME").into()),
        ("FAKETIME_TIMESTAMP_FILE", file.into()),
        ("FAKETIME_CACHE_DURATION", "1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ("NO_FAKE_STAT", "1".into()),
    ]
}
