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

/// Cuts `elements` into blocks, from the lower and the upper half in turns. The processor prefetches
/// along each half, so a pass in this order keeps twice as many cache misses under way.
#[inline(always)]
pub fn blocks<T>(elements: &[T]) -> impl Iterator<Item = Range<usize>> + use<T> {
    let (length, block) = (elements.len(), BLOCK.div_ceil(size_of::<T>().max(1)));
    let count = length.div_ceil(block);
    // The halves lie an odd number of half pages apart, or loads would wait for the other's stores.
    let half = (count / 2).checked_sub(4).map_or(0, |blocks| blocks / 8 * 8 + 4);
    (0..count).map(move |turn| {
        let start = if turn < 2 * half { turn / 2 + turn % 2 * half } else { turn } * block;
        start..length.min(start + block)
    })
}

/// Copies `from` into `to`.
///
/// # Panics
/// If the two differ in length.
#[inline(always)]
pub fn copy(to: &mut [u8], from: &[u8]) {
    if from.len() <= SHORT { to.copy_from_slice(from) } else { copy_blocks(to, from) }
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
    for block in blocks(from) {
        copy_block(&mut to[block.clone()], &from[block], zero);
    }
}

/// Copies `slot` into `out` and `next` into `slot`, in one pass over three equally long slices.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub(crate) fn refill(slot: &mut [u8], out: &mut [u8], next: &[u8]) {
    assert!(slot.len() == out.len() && slot.len() == next.len());
    let zero = black_box(0);
    for block in blocks(slot) {
        copy_block(&mut out[block.clone()], &slot[block.clone()], zero);
        copy_block(&mut slot[block.clone()], &next[block], zero);
    }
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
        fn every_byte_reaches_its_place(first in prop::collection::vec(any::<u8>(), 0..3 * SHORT)) {
            let second: Vec<u8> = first.iter().map(|byte| !byte).collect();
            let (mut slot, mut out) = (second.clone(), second.clone());
            copy(&mut slot, &owned(&first));
            refill(&mut slot, &mut out, &second);
            prop_assert_eq!((out, slot), (first, second));
        }
    }
}
