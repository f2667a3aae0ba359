//! Passes over payloads, most of whose cache lines are in another core's cache.
//!
//! For more than 2 KiB, glibc's `memcpy` uses `rep movsb`. On Zen 3 that is five times slower when its
//! two addresses are a few bytes apart within their pages, as a `Vec`'s and a slot's are.

use std::hint::black_box;
use std::ops::Range;

use bytes::BytesMut;
use multiversion::multiversion;

/// Up to this length, `memcpy` is a vector loop itself.
const SHORT: usize = 2048;

const BLOCK: usize = 512;

/// An order in which to go through a slice: in blocks that start on cache lines, from the lower and the
/// upper half in turns. The processor prefetches along each half, so twice as many misses are under way.
#[derive(Clone, Copy)]
pub struct Pass {
    length: usize,
    block: usize,
    /// The elements before the first block.
    head: usize,
    /// The blocks in each half.
    half: usize,
}

impl Pass {
    /// The pass over `elements`.
    #[inline(always)]
    pub fn over<T>(elements: &[T]) -> Self {
        let (length, width) = (elements.len(), size_of::<T>().max(1));
        let (block, head) =
            (BLOCK.div_ceil(width), elements.as_ptr().addr().wrapping_neg() % 64 / width);
        // The halves lie an odd number of half pages apart, or loads would wait for the other's stores.
        let half = length.checked_sub(head + 8 * block).map_or(0, |rest| rest / block / 16 * 8 + 4);
        Self { length, block, head, half }
    }

    /// Gives `visit` ranges that hold each element once.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(Range<usize>)) {
        let Self { length, block, head, half } = self;
        let mut rest = 0;
        if half > 0 {
            for turn in 0..2 * half {
                let start = head + (turn / 2 + turn % 2 * half) * block;
                visit(start..start + block);
            }
            visit(0..head);
            rest = head + 2 * half * block;
        }
        visit(rest..length);
    }
}

/// Copies `from` into `to`.
///
/// # Panics
/// If the two differ in length.
#[inline(always)]
pub fn copy(to: &mut [u8], from: &[u8]) {
    match from.len() {
        // One number needs no call.
        4 => to.copy_from_slice(&from[..4]),
        8 => to.copy_from_slice(&from[..8]),
        length if length <= SHORT => to.copy_from_slice(from),
        _ => copy_blocks(to, from),
    }
}

/// A copy of `payload`.
pub(crate) fn owned(payload: &[u8]) -> BytesMut {
    let mut copy = BytesMut::with_capacity(payload.len());
    payload.chunks(SHORT).for_each(|piece| copy.extend_from_slice(piece));
    copy
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn copy_blocks(to: &mut [u8], from: &[u8]) {
    assert_eq!(to.len(), from.len());
    let zero = black_box(0);
    Pass::over(from).for_each(
        #[inline(always)]
        |block| copy_block(&mut to[block.clone()], &from[block], zero),
    );
}

/// Copies `slot` into `out` and `next` into `slot`, in one pass over three equally long slices.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub(crate) fn refill(slot: &mut [u8], out: &mut [u8], next: &[u8]) {
    assert!(slot.len() == out.len() && slot.len() == next.len());
    let zero = black_box(0);
    Pass::over(slot).for_each(
        #[inline(always)]
        |block| {
            copy_block(&mut out[block.clone()], &slot[block.clone()], zero);
            copy_block(&mut slot[block.clone()], &next[block], zero);
        },
    );
}

/// The `zero`, which the compiler cannot see, keeps it from making this a `memcpy`.
#[inline(always)]
fn copy_block(to: &mut [u8], from: &[u8], zero: u8) {
    // A debug build would not vectorize the loop.
    if cfg!(any(test, all(target_arch = "x86_64", not(debug_assertions)))) {
        to.iter_mut().zip(from).for_each(|(to, from)| *to = from | zero);
    } else {
        to.copy_from_slice(from);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_byte_reaches_its_place(length in 0..10 * SHORT, skip in 0..64_usize) {
            let first: Vec<u8> = (0..skip + length).map(|at| (at % 251) as u8).collect();
            let second: Vec<u8> = first.iter().map(|byte| !byte).collect();
            let (mut slot, mut out) = (second.clone(), second.clone());
            let (slot, out) = (&mut slot[skip..], &mut out[skip..]);
            copy(slot, &owned(&first)[skip..]);
            refill(slot, out, &second[skip..]);
            prop_assert!((&*out, &*slot) == (&first[skip..], &second[skip..]));
        }

        #[test]
        fn a_pass_visits_each_element_once(length in 0..3000_usize, skip in 0..64_usize) {
            fn visited<const WIDTH: usize>(length: usize, skip: usize) -> Vec<usize> {
                let elements = vec![[0_u8; WIDTH]; skip + length];
                let mut visited = Vec::new();
                Pass::over(&elements[skip..]).for_each(|block| visited.extend(block));
                visited.sort_unstable();
                visited
            }
            for visited in [visited::<0>, visited::<4>, visited::<12>, visited::<600>, visited::<3000>] {
                prop_assert!(visited(length, skip).into_iter().eq(0..length));
            }
        }
    }
}
