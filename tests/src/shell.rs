//! Running programs as a user would.
#![allow(missing_docs, reason = "the names say it")]

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use plimsoll::rusqlite::Connection;
use plimsoll_servers::PATIENCE;
use serde_json::Value;

/// A temporary folder in which commands run.
pub struct Shell(pub tempfile::TempDir, &'static str);

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Shell {
    /// `run` and `pipe` run `program`.
    pub fn new(program: &'static str) -> Self {
        Self(tempfile::tempdir().unwrap(), program)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(&self.0).stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    }

    pub fn pipe(&self, input: impl Into<Vec<u8>>, arguments: &str) -> Output {
        Output::of(&mut self.command(self.1, arguments), input)
    }

    pub fn run(&self, arguments: &str) -> Output {
        self.pipe("", arguments)
    }

    pub fn start(&self, program: &str, arguments: &str) -> Running {
        Running::start(&mut self.command(program, arguments))
    }
}

impl Output {
    /// Runs `command` to its end.
    pub fn of(command: &mut Command, input: impl Into<Vec<u8>>) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
        std::thread::spawn(move || stdin.write_all(&input));
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn fails_with(self, cause: &str) -> Self {
        assert!(self.code == Some(2) && self.err.contains(cause), "{self:?}");
        self
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A process that is killed when this is dropped.
pub struct Running {
    pub child: Child,
    pub lines: Receiver<String>,
    pub printed: Vec<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (stdout, (sender, lines)) = (child.stdout.take().unwrap(), channel());
        std::thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Running { child, lines, printed: Vec::new() }
    }

    pub fn say(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// The next line that is `wanted`.
    #[track_caller]
    pub fn until(&mut self, wanted: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            assert!(!left.is_zero(), "the line never came");
            let line = self.lines.recv_timeout(left).expect("the line never came");
            self.printed.push(line.clone());
            if wanted(&line) {
                return line;
            }
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Returns once it stands still. `SIGCONT` resumes it.
    pub fn pause(&self) {
        self.signal(Signal::SIGSTOP);
        waitpid(self.pid(), Some(WaitPidFlag::WUNTRACED)).unwrap();
    }

    /// Paused inside a transaction, it would block every other writer of `sqlite`. So this has the write lock meanwhile.
    pub fn pause_between_writes(&self, sqlite: &Path) {
        let (sql, began) = (Connection::open(sqlite).unwrap(), Instant::now());
        // SQLite's own waiting backs off, and would seldom find the gap between a busy writer's transactions.
        sql.busy_timeout(Duration::ZERO).unwrap();
        while let Err(error) = sql.execute_batch("BEGIN IMMEDIATE") {
            assert!(began.elapsed() < PATIENCE, "{error}");
            std::thread::sleep(Duration::from_micros(200));
        }
        self.pause();
        sql.execute_batch("ROLLBACK").unwrap();
    }

    /// Closes its input, waits for its end, and returns its exit code and all that it printed.
    pub fn finish(mut self) -> (Option<i32>, Vec<String>) {
        drop(self.child.stdin.take());
        let began = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(began.elapsed() < 2 * PATIENCE, "the process never ended");
            std::thread::sleep(Duration::from_millis(5));
        }
        let code = self.child.wait().unwrap().code();
        (code, std::mem::take(&mut self.printed).into_iter().chain(self.lines.iter()).collect())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}
