//! Fuzzes [`plimsoll_fuzz::scenario`].
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::scenario(bytes);
});
