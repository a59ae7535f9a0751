//! Lines of the channel, as they are recorded.
//!
//! Ours is the time in milliseconds, a space and the message. Bare messages are read too, and what `redis-cli` prints
//! for SUBSCRIBE and MONITOR. Only the first four words of a message matter.

use std::io::{self, BufRead, Read};

/// The rest of a longer line is skipped.
const KEPT_BYTES: u64 = 4096;

/// One line of a capture, or one message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line {
    /// From 1.
    pub number: u64,
    /// When it arrived, in milliseconds since 1970, if the capture says.
    pub ms: Option<u64>,
    /// The message, or what else the line has.
    pub text: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Command<'a> {
    Row {
        stream: &'a str,
        writer: &'a str,
        id: i64,
    },
    Position {
        stream: &'a str,
        writer: &'a str,
        previous: i64,
        new: i64,
    },
    /// The recorder missed what came before.
    Gap,
    /// One that moves no position. That goes for a row of a batch too, since the batch's last has the number.
    Other,
    Damaged,
    Noise,
}

/// The lines of a capture, in flat memory.
#[derive(Debug)]
pub struct Capture<R> {
    source: R,
    buffer: Vec<u8>,
    number: u64,
    /// Where positions were announced, if the lines say.
    channel: Option<String>,
}

impl<R: BufRead> Capture<R> {
    /// Reads from `source`.
    pub fn new(source: R) -> Self {
        Self { source, buffer: Vec::new(), number: 0, channel: None }
    }

    fn read(&mut self) -> io::Result<Option<Line>> {
        self.buffer.clear();
        if (&mut self.source).take(KEPT_BYTES).read_until(b'\n', &mut self.buffer)? == 0 {
            return Ok(None);
        }
        self.number += 1;
        let unreadable = |what: &str| {
            Err(io::Error::new(io::ErrorKind::InvalidData, format!("line {}: {what}", self.number)))
        };
        if self.number == 1 && self.buffer.contains(&0) {
            return unreadable("this is not UTF-8 text; unpack it, or save it in that encoding");
        } else if self.buffer.trim_ascii_end().contains(&b'\r') && self.number == 1 {
            return unreadable("the lines must end with LF or CRLF");
        }
        let is_whole = self.buffer.ends_with(b"\n")
            || self.source.skip_until(b'\n')? > 0 && self.buffer.len() as u64 == KEPT_BYTES;
        let text = String::from_utf8_lossy(&self.buffer);
        let (ms, text) = timed(text.trim_start_matches('\u{feff}').trim());
        let (channel, text) = unwrapped(text);
        let mut line = Line { number: self.number, ms, text };
        if let Some(channel) = channel
            && matches!(line.command(), Command::Row { .. } | Command::Position { .. })
            && let first = self.channel.get_or_insert_with(|| channel.to_owned())
            && first != channel
        {
            return unreadable(&format!(
                "the channels {first:?} and {channel:?} are of two servers; keep the lines of one"
            ));
        }
        // A recorder that was stopped leaves half a line.
        if !is_whole && line.command() == Command::Damaged {
            line.text.clear();
        }
        Ok(Some(line))
    }
}

impl<R: BufRead> Iterator for Capture<R> {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

impl Line {
    /// The text of a line that says that the listener has missed some.
    pub const GAP: &str = "# reconnected";

    /// As it stands in a capture, without the line's end.
    pub fn recorded(&self) -> String {
        let text = self.text.replace(['\r', '\n'], " ");
        self.ms.map_or(text.clone(), |ms| format!("{ms} {text}"))
    }

    /// Whether it says that the listener has missed some.
    pub fn is_gap(&self) -> bool {
        self.text == Self::GAP
    }

    pub(super) fn command(&self) -> Command<'_> {
        let mut words = self.text.split_ascii_whitespace();
        let number = |word: Option<&str>| word?.parse().ok();
        let parsed = match words.next() {
            Some("RDATA") => words.next().zip(words.next()).and_then(|(stream, writer)| {
                // Without a row after it, the number may have lost digits.
                let (id, _row) = words.next().zip(words.next())?;
                Some(if id == "batch" {
                    Command::Other
                } else {
                    Command::Row { stream, writer, id: number(Some(id))? }
                })
            }),
            Some("POSITION") => words.next().zip(words.next()).and_then(|(stream, writer)| {
                let (previous, new) = number(words.next()).zip(number(words.next()))?;
                words.next().is_none().then_some(Command::Position { stream, writer, previous, new })
            }),
            _ if self.is_gap() => Some(Command::Gap),
            Some(word) if word.bytes().all(|letter| letter.is_ascii_uppercase() || letter == b'_') => {
                Some(Command::Other)
            }
            Some(_) if words.any(|word| word == "RDATA" || word == "POSITION") => None,
            _ => Some(Command::Noise),
        };
        parsed.unwrap_or(Command::Damaged)
    }
}

/// Splits off a time in milliseconds, or in seconds with a fraction.
fn timed(line: &str) -> (Option<u64>, &str) {
    let parts = line.split_once([' ', '\t']).and_then(|(time, rest)| {
        let ms = match time.split_once('.') {
            Some(_) => time
                .parse::<f64>()
                .ok()
                .filter(|seconds| *seconds >= 0.0)
                .map(|seconds| (seconds * 1000.0).round() as u64)?,
            None => time.parse().ok()?,
        };
        Some((Some(ms), rest.trim_start()))
    });
    parts.unwrap_or((None, line))
}

/// The message in `3) "…"`, in `"message","channel","…"` with or without brackets, or in `[…] "PUBLISH" "channel" "…"`.
/// The channel comes first, if the line has it.
fn unwrapped(text: &str) -> (Option<&str>, String) {
    if text.starts_with(|first: char| first.is_ascii_uppercase()) {
        return (None, text.to_owned());
    }
    let numbered = text.strip_prefix("3) \"").or(text.strip_prefix("4) \""));
    let after = |start: &str, skipped: usize| {
        let rest = text.trim_start_matches('[').strip_prefix(start)?;
        rest.splitn(skipped + 1, "\",\"").nth(skipped)?.split_once("\",\"")
    };
    let published = text.split_once("] ").and_then(|(_, command)| {
        command.get(..11).filter(|verb| verb.eq_ignore_ascii_case("\"publish\" \""))?;
        command[11..].split_once("\" \"")
    });
    let named = after("\"message\",\"", 0).or(after("\"pmessage\",\"", 1)).or(published);
    let (channel, quoted) = match (numbered, named) {
        (Some(quoted), _) => (None, quoted),
        (None, Some((channel, quoted))) => (Some(channel), quoted),
        (None, None) => return (None, text.to_owned()),
    };
    (channel, quoted.strip_suffix("\"]").or(quoted.strip_suffix('"')).unwrap_or(quoted).replace("\\\"", "\""))
}
