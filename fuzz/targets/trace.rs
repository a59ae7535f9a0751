//! Fuzzes [`plimsoll_fuzz::trace`].
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::trace(bytes);
});
