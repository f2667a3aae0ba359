//! Where frames lie in a link's memory, and what they cost.
//!
//! Each direction is a *ring* at the receiver, mirrored by a staging ring at the sender. Frames are
//! packed one after another. One that starts near the end runs on into an *overhang*, so none is ever
//! split. A frame *costs* the bytes that it takes up, but at least a fixed part of the ring. So one
//! kind of credit bounds both the bytes and the number of writes on their way.

use crate::Limits;

/// The most frames that a ring holds.
pub(super) const MAX_FRAMES: usize = 128;
/// Credit is returned, and a completion asked for, at least this often in one turn of the ring.
pub(super) const REPORTS_PER_TURN: usize = 4;
/// A window of chunks, and room for the short frames between them.
const CHUNKS: usize = 5;

/// The shape of a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ring {
    chunk: usize,
}

impl Ring {
    pub(super) const SMALLEST: Self = Self { chunk: Limits::CONTROL };
    pub(super) const LARGEST: Self = Self { chunk: 128 << 10 };

    /// The largest ring that needs no more than `bytes`, or else the smallest of all.
    pub(super) fn within(bytes: usize) -> Self {
        let chunk = (bytes / (CHUNKS + 1)).clamp(Self::SMALLEST.chunk, Self::LARGEST.chunk);
        Self { chunk: 1 << chunk.ilog2() }
    }

    /// The memory that it needs, overhang included.
    pub(super) const fn footprint(self) -> usize {
        self.capacity() + self.chunk
    }

    /// What the frames on their way may cost in all.
    #[inline]
    pub(super) const fn capacity(self) -> usize {
        CHUNKS * self.chunk
    }

    /// How much cost may pass without a report.
    #[inline]
    pub(super) fn report_interval(self) -> usize {
        self.capacity() / REPORTS_PER_TURN
    }

    #[inline]
    pub(super) fn limits(self) -> Limits {
        Limits { chunk: self.chunk, window: (CHUNKS - 1) * self.chunk }
    }

    #[inline]
    pub(super) fn cost(self, frame: usize) -> usize {
        extent(frame).max((self.capacity() / MAX_FRAMES).next_multiple_of(Limits::GRAIN))
    }

    /// Where the frame starts that follows one at `position`.
    #[inline]
    pub(super) fn after(self, position: usize, frame: usize) -> usize {
        let end = position + extent(frame);
        end.checked_sub(self.capacity()).unwrap_or(end)
    }
}

/// The room that a frame of this many bytes takes up. Each starts a cache line.
#[inline]
pub(super) fn extent(frame: usize) -> usize {
    frame.next_multiple_of(Limits::GRAIN)
}

/// What a write tells the peer in its immediate. Both are whole grains, and at most a ring's capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct News {
    /// The extent of the frames that the write completes.
    pub(super) extent: usize,
    /// The cost of the peer's frames that the writer has consumed since its last news.
    pub(super) credit: usize,
}

const _: () = assert!(Ring::LARGEST.capacity() / Limits::GRAIN <= u16::MAX as usize);

impl News {
    #[inline]
    pub(super) fn pack(self) -> u32 {
        ((self.extent / Limits::GRAIN) << 16 | (self.credit / Limits::GRAIN)) as u32
    }

    #[inline]
    pub(super) fn unpack(immediate: u32) -> Self {
        let bytes = |grains: u16| usize::from(grains) * Limits::GRAIN;
        Self { extent: bytes((immediate >> 16) as u16), credit: bytes(immediate as u16) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;
    use std::ops::Range;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn frames_that_are_paid_for_fit_and_never_overlap(
            frames in prop::collection::vec(prop_oneof![48..128_usize, 48..=4160_usize, Just(4160)], 0..600),
        ) {
            let ring = Ring::SMALLEST;
            let (mut position, mut unread) = (0, VecDeque::<(Range<usize>, usize)>::new());
            for frame in frames {
                let cost = ring.cost(frame);
                while unread.iter().map(|(_, cost)| cost).sum::<usize>() + cost > ring.capacity() {
                    unread.pop_front();
                }
                let place = position..position + frame;
                prop_assert!(place.end <= ring.footprint() && unread.len() < MAX_FRAMES);
                let is_apart = |other: &Range<usize>| other.end <= place.start || place.end <= other.start;
                prop_assert!(unread.iter().all(|(other, _)| is_apart(other)));
                unread.push_back((place, cost));
                position = ring.after(position, frame);
            }
        }
    }
}
