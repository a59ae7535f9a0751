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
        let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} {elapsed}");
        let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self { bar: bar.with_finish(ProgressFinish::AndClear), logged: Instant::now() }
    }

    pub fn show(&mut self, doing: &str, done: u64, total: u64) {
        let doing = printable(doing.as_bytes());
        if !self.bar.is_hidden() {
            self.bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
            self.bar.set_message(doing);
        } else if self.logged.elapsed() >= LOG_EVERY {
            self.logged = Instant::now();
            _ = writeln!(io::stderr(), "{doing}: {} of about {}", thousands(done), thousands(total));
        }
    }
}
