//! Fills slots that are still in the peer's cache, in whichever way has lately been faster.
//!
//! Plain [`Stores`] must first fetch each line from the peer. They are twice as fast as streaming ones
//! between cores that share a cache, and half as fast between cores that do not.
//! A virtual machine cannot see which cores it has, and ranks move, so both ways are timed.

use std::time::Instant;

use crate::{Stores, bulk};

/// Shorter payloads are read too soon to go by way of memory.
const SHORTEST: usize = 32 << 10;
/// Of each lap of so many fills, the first few try the way that has been slower.
const LAP: u32 = 256;
const TRIALS: u32 = 4;

pub(super) struct Filler {
    fills: u32,
    /// The recent nanoseconds per KiB of each way.
    plain: u64,
    streaming: u64,
    prefers_streaming: bool,
}

impl Filler {
    pub(super) fn new() -> Self {
        let unknown = u32::MAX.into();
        Self { fills: TRIALS, plain: unknown, streaming: unknown, prefers_streaming: false }
    }

    pub(super) fn fill(&mut self, slot: &mut [u8], payload: &[u8]) {
        if payload.len() < SHORTEST || !cfg!(target_arch = "x86_64") {
            return bulk::copy(slot, payload);
        }
        let stores = if self.streams() { Stores::Streaming } else { Stores::Plain };
        let start = Instant::now();
        stores.copy(slot, payload);
        self.record(start.elapsed().as_nanos() as u64 / (payload.len() as u64 >> 10));
    }

    fn is_trial(&self) -> bool {
        self.fills % LAP < TRIALS
    }

    fn streams(&self) -> bool {
        self.prefers_streaming != self.is_trial()
    }

    fn record(&mut self, cost: u64) {
        let known = if self.streams() { &mut self.streaming } else { &mut self.plain };
        // An interruption only ever adds time, so a rise is believed slowly and a fall at once.
        *known = cost.min(*known + *known / 2 + 1);
        self.fills = self.fills.wrapping_add(1);
        if !self.is_trial() {
            // Streaming costs the reader more as well, so it has to win clearly.
            self.prefers_streaming = 4 * self.streaming < 3 * self.plain;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many fills of a lap stream, after two laps at these costs.
    fn streamed(filler: &mut Filler, plain: u64, streaming: u64) -> u32 {
        let fill = |_| {
            let streams = filler.streams();
            filler.record(if streams { streaming } else { plain });
            u32::from(streams)
        };
        (0..3 * LAP).map(fill).collect::<Vec<_>>()[2 * LAP as usize..].iter().sum()
    }

    #[test]
    fn it_follows_the_faster_way_and_keeps_trying_the_other() {
        let mut filler = Filler::new();
        assert_eq!(streamed(&mut filler, 40, 45), TRIALS);
        assert_eq!(streamed(&mut filler, 140, 45), LAP - TRIALS);
        assert_eq!(streamed(&mut filler, 40, 45), TRIALS);
    }

    #[test]
    fn both_ways_copy_every_byte() {
        let (mut filler, mut slot) =
            (Filler::new(), memmap2::MmapMut::map_anon(2 * SHORTEST).unwrap());
        for fill in 0..LAP as usize + 40 {
            let payload: Vec<u8> = (fill..SHORTEST + 2 * fill).map(|at| (at % 251) as u8).collect();
            filler.fill(&mut slot[..payload.len()], &payload);
            assert!(slot[..payload.len()] == payload);
        }
    }
}
