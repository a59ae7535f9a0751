//! The cryptography for `rediss://` and `https://`.

/// redis-rs and ureq use the process's provider, and panic if it has none. One that the program has chosen stays.
#[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds without CMake")]
pub(crate) fn provide() {
    _ = rustls::crypto::ring::default_provider().install_default();
}
