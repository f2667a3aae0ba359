//! Feeds a live endpoint through a shared-memory link.
#![no_main]

#[path = "../../tests/protocol/script.rs"]
mod script;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| script::play(bytes));
