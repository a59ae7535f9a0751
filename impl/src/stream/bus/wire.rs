//! The messages between processes: one JSON object each. `docs/formats.md` describes them.

use plimsoll_spec::Name;
use serde::{Deserialize, Serialize};

use super::Announcement;

const VERSION: u32 = 1;
/// NOTIFY takes no more. The longest announcement has under 5,000.
const MAX_BYTES: usize = 7999;

/// Without a stream and an announcement it is a heartbeat.
#[derive(Serialize, Deserialize)]
pub struct Message {
    plimsoll: u32,
    /// Drawn at random by each bus, which so knows its own messages.
    pub from: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub announcement: Option<Announcement>,
}

/// What every version has.
#[derive(Deserialize)]
struct Header {
    plimsoll: Option<u32>,
}

pub fn encode(from: u64, news: Option<(Name, Announcement)>) -> serde_json::Result<String> {
    let (stream, announcement) = news.unzip();
    serde_json::to_string(&Message { plimsoll: VERSION, from, stream, announcement })
}

/// The error is the reason to count it under.
pub fn decode(bytes: &[u8]) -> Result<Message, &'static str> {
    if bytes.len() > MAX_BYTES {
        return Err("oversized");
    }
    let is_whole = |message: &Message| message.stream.is_some() == message.announcement.is_some();
    match serde_json::from_slice(bytes).ok().filter(is_whole) {
        Some(message) if message.plimsoll == VERSION => Ok(message),
        _ => Err(match serde_json::from_slice(bytes) {
            Ok(Header { plimsoll: Some(VERSION) }) | Err(_) => "malformed",
            Ok(Header { plimsoll: Some(_) }) => "version",
            Ok(Header { plimsoll: None }) => "foreign",
        }),
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_spec::stream::{Direction, History, Incarnation, Position, Span};

    use super::*;

    #[test]
    fn the_longest_announcement_fits() {
        let mut longest = Announcement::new(History::new(u64::MAX), Incarnation::new(u64::MAX));
        let far: Position = serde_json::from_str("-9000000000000000000").unwrap();
        let ids = Direction::Down.take(far, 2 * Announcement::MAX_RANGES as u32).unwrap();
        (longest.seen, longest.max, longest.upto) = (far, far, far);
        longest.finished = ids.iter().step_by(2).map(Span::from).collect();
        let name: Name = "\u{1}".repeat(Name::MAX_BYTES).parse().unwrap();

        let text = encode(u64::MAX, Some((name, longest.clone()))).unwrap();
        assert!(text.len() < 5000, "{}", text.len());
        assert_eq!(decode(text.as_bytes()).unwrap().announcement, Some(longest));
    }

    #[test]
    fn the_documented_message_is_what_travels() {
        let text = r#"{"plimsoll":1,"from":77,"stream":"orders","announcement":{"history":40764,"incarnation":2,"epoch":3,"seen":61,"max":58,"upto":56,"finished":[[58,58],[60,61]]}}"#;
        let message = decode(text.as_bytes()).unwrap();
        assert_eq!(encode(message.from, message.stream.zip(message.announcement)).unwrap(), text);
    }
}
