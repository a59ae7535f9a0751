//! Vector tokens: a position for everyone, and a later one for each writer that is ahead of it.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Direction, History, Id, Incarnation, Position};

/// A set of writes that a client can carry from node to node: every ID up to [`upto`](Self::upto), and
/// the IDs of some writers up to a later position.
///
/// Tokens are partly ordered: one is at least another if it covers all that the other covers. The text
/// form needs no escaping in a URL: `p1`, the history in hexadecimal, `upto`, then `~writer.position`
/// for each writer ahead.
///
/// ```
/// # use plimsoll_spec::stream::Token;
/// let mine: Token = "p1_9f_56~2.58".parse()?;
/// let yours: Token = "p1_9f_57~3.59".parse()?;
/// assert_eq!(mine.partial_cmp(&yours), None);
///
/// let both = mine.merge(&yours).unwrap();
/// assert_eq!(both.to_string(), "p1_9f_57~2.58~3.59");
/// assert!(both > mine && both > yours);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Token {
    history: History,
    upto: Position,
    /// Each lies beyond `upto`.
    ahead: BTreeMap<Incarnation, Position>,
}

impl Token {
    /// The longest text that parses as a token, in bytes. It is enough for 25,000 writers.
    pub const MAX_BYTES: usize = 1 << 20;

    /// The least token that covers `upto` and each writer's position.
    pub fn new(
        history: History,
        upto: Position,
        writers: impl IntoIterator<Item = (Incarnation, Position)>,
    ) -> Self {
        let mut ahead = BTreeMap::new();
        for (writer, position) in writers.into_iter().filter(|&(_, position)| position > upto) {
            let entry = ahead.entry(writer).or_insert(position);
            *entry = position.max(*entry);
        }
        Self { history, upto, ahead }
    }

    /// The history of the stream that issued it.
    pub fn history(&self) -> History {
        self.history
    }

    /// It covers every writer's IDs up to here.
    pub fn upto(&self) -> Position {
        self.upto
    }

    /// The writers whose IDs it covers beyond [`upto`](Self::upto).
    pub fn ahead(&self) -> impl Iterator<Item = (Incarnation, Position)> {
        self.ahead.iter().map(|(&writer, &position)| (writer, position))
    }

    /// It covers no ID beyond this position. Once persisted upto is here, so is every write of the token.
    pub fn latest(&self) -> Position {
        self.ahead.values().copied().fold(self.upto, Position::max)
    }

    /// Whether it covers `id`, which `writer` wrote.
    pub fn covers(&self, writer: Incarnation, id: Id) -> bool {
        id.position() <= self.position_of(writer)
    }

    /// The least token that covers both, unless they belong to different histories.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        (self.history == other.history)
            .then(|| Self::new(self.history, self.upto.max(other.upto), self.ahead().chain(other.ahead())))
    }

    fn position_of(&self, writer: Incarnation) -> Position {
        self.ahead.get(&writer).copied().unwrap_or(self.upto)
    }

    fn is_within(&self, other: &Self) -> bool {
        self.history == other.history
            && self.upto <= other.upto
            && self.ahead().all(|(writer, position)| position <= other.position_of(writer))
    }
}

impl PartialOrd for Token {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self.is_within(other), other.is_within(self)) {
            (true, true) => Some(Ordering::Equal),
            (true, false) => Some(Ordering::Less),
            (false, true) => Some(Ordering::Greater),
            (false, false) => None,
        }
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p1_{:x}_{}", self.history.get(), self.upto)?;
        self.ahead().try_for_each(|(writer, position)| write!(f, "~{writer}.{position}"))
    }
}

/// Why some text is not a [`Token`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a plimsoll token: {0}")]
pub struct InvalidToken(&'static str);

impl FromStr for Token {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        if text.len() > Self::MAX_BYTES {
            return Err(InvalidToken("it is longer than 1 MiB"));
        }
        let rest = text.strip_prefix("p1_").ok_or(InvalidToken("it does not start with p1_"))?;
        let (history, rest) = rest.split_once('_').ok_or(InvalidToken("it has no position"))?;
        let history =
            u64::from_str_radix(history, 16).map_err(|_| InvalidToken("its history is not hexadecimal"))?;
        let mut fields = rest.split('~');
        let upto = parse_position(fields.next().unwrap_or_default())?;
        let ahead = fields.map(parse_writer).collect::<Result<Vec<_>, _>>()?;

        let token = Self::new(History::new(history), upto, ahead);
        let counts = |way: Direction| way.admits(upto) && token.ahead().all(|(_, at)| way.admits(at));
        if !counts(Direction::Up) && !counts(Direction::Down) {
            return Err(InvalidToken("it counts both up and down"));
        }
        // Each token has one spelling, so any other text was damaged on its way.
        if token.to_string() != text {
            return Err(InvalidToken(
                "a number is misspelt, or a writer is repeated, misplaced or not ahead",
            ));
        }
        Ok(token)
    }
}

fn parse_position(text: &str) -> Result<Position, InvalidToken> {
    text.parse().map(Position::new).map_err(|_| InvalidToken("a position is not a 64-bit integer"))
}

fn parse_writer(text: &str) -> Result<(Incarnation, Position), InvalidToken> {
    let (writer, position) = text.split_once('.').ok_or(InvalidToken("a writer has no position"))?;
    let writer = writer.parse().map_err(|_| InvalidToken("a writer is not a number"))?;
    Ok((Incarnation::new(writer), parse_position(position)?))
}

impl TryFrom<String> for Token {
    type Error = InvalidToken;

    fn try_from(text: String) -> Result<Self, InvalidToken> {
        text.parse()
    }
}

impl From<Token> for String {
    fn from(token: Token) -> String {
        token.to_string()
    }
}
