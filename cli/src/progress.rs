//! Progress on stderr: a bar in a terminal, and a line now and then in a log.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::terminal::{printable, thousands};

const LOG_EVERY: Duration = Duration::from_secs(5);

pub struct Bar {
    bar: ProgressBar,
    logged: Instant,
}

impl Bar {
    pub fn new() -> Self {
        Self::drawn_as("{msg} {wide_bar} {human_pos}/{human_len} {elapsed}")
    }

    /// For work whose size nobody knows, to [`count`](Self::count) with.
    pub fn without_end() -> Self {
        Self::drawn_as("  {human_pos} {msg}, {elapsed}")
    }

    pub fn count(&mut self, what: &str, done: u64) {
        self.update(what.to_owned(), done, done, || format!("  {} {what}", thousands(done)));
    }

    pub fn show(&mut self, doing: &str, done: u64, total: u64) {
        let doing = printable(doing.as_bytes());
        self.update(doing.clone(), done, total, || {
            format!("{doing}: {} of about {}", thousands(done), thousands(total))
        });
    }

    fn drawn_as(template: &str) -> Self {
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, logged: Instant::now() }
    }

    fn update(&mut self, message: String, done: u64, total: u64, line: impl FnOnce() -> String) {
        if !self.bar.is_hidden() {
            self.bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
            self.bar.set_message(message);
        } else if self.logged.elapsed() >= LOG_EVERY {
            self.logged = Instant::now();
            _ = writeln!(io::stderr(), "{}", line());
        }
    }
}
