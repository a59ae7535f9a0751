//! What `spec` may not do for itself: read the clock, and draw a random number.

use plimsoll_spec::Name;

use crate::{Error, Result};

#[cfg(any(feature = "sqlite", all(feature = "postgres", feature = "room")))]
pub fn now() -> plimsoll_spec::stream::Millis {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into()
}

/// 48 bits keep tokens short, and exact in any language's JSON.
pub fn random_number() -> Result<u64> {
    Ok(getrandom::u64().map_err(Error::store)? >> 16)
}

/// The process ID tells an operator whom to look for, but processes on different machines may share one.
pub fn unique_name(prefix: &str) -> Result<Name> {
    Ok(format!("{prefix}-{}-{:06x}", std::process::id(), random_number()? >> 24).parse()?)
}
