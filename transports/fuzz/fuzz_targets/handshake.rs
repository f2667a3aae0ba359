//! Feeds both sides of the handshake.
#![no_main]

#[path = "../../tests/protocol/stranger.rs"]
mod stranger;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| stranger::play(bytes));
