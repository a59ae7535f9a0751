//! The names that users give to streams, writers and cursors.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Any text of 1 to [`Name::MAX_BYTES`] bytes without a NUL.
///
/// It displays in quotes with control characters escaped, so it is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Name(Arc<str>);

impl Name {
    /// The longest name, in bytes of UTF-8.
    pub const MAX_BYTES: usize = 255;

    /// The name as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Why some text is not a [`Name`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidName {
    /// It has no characters.
    #[error("a name cannot be empty")]
    Empty,
    /// It has this many bytes.
    #[error("a name may have {max} bytes, and this one has {0}", max = Name::MAX_BYTES)]
    TooLong(usize),
    /// It holds a NUL, which databases do not store as text.
    #[error("a name cannot hold a NUL character")]
    Nul,
}

impl FromStr for Name {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        match text.len() {
            0 => Err(InvalidName::Empty),
            bytes if bytes > Self::MAX_BYTES => Err(InvalidName::TooLong(bytes)),
            _ if text.contains('\0') => Err(InvalidName::Nul),
            _ => Ok(Self(text.into())),
        }
    }
}

impl TryFrom<String> for Name {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

impl From<Name> for String {
    fn from(name: Name) -> String {
        name.as_str().to_owned()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.as_str())
    }
}
