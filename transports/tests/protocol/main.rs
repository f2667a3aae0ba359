//! The protocol against peers that do not follow it. `fuzz/` searches the same ground for longer.

mod limits;
mod script;
mod stranger;

use allhands_transports::net::PROTOCOL_VERSION;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_frames_break_an_endpoint(bytes in vec(any::<u8>(), 0..1000)) {
        script::play(&bytes);
    }

    #[test]
    fn no_bytes_pass_the_handshake(tail in vec(prop_oneof![3 => 0..2u8, 1 => any::<u8>()], 0..99)) {
        stranger::play(&tail);
        stranger::play(&[&b"allhands"[..], &PROTOCOL_VERSION.to_le_bytes(), &tail].concat());
    }
}
