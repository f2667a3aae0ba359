//! Copying payloads into and out of a link's memory.
//!
//! For more than 2 KiB, glibc's `memcpy` uses `rep movsb`. On Zen 3 that is five times slower when its
//! two addresses are a few bytes apart within their pages, as a `Vec`'s and a slot's are.

use std::hint::black_box;

use multiversion::multiversion;

/// Up to this length, `memcpy` is a vector loop itself.
const SHORT: usize = 2048;
/// From this length a pass goes through both halves at once, which keeps more cache misses under way.
const LONG: usize = 32 << 10;

type Line = [u8; 64];

/// Copies `from` into `to`.
///
/// # Panics
/// If the two differ in length.
#[inline(always)]
pub fn copy(to: &mut [u8], from: &[u8]) {
    if from.len() <= SHORT { to.copy_from_slice(from) } else { copy_lines(to, from) }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn copy_lines(to: &mut [u8], from: &[u8]) {
    let ((to, to_rest), (from, from_rest)) = (to.as_chunks_mut(), from.as_chunks());
    to_rest.copy_from_slice(from_rest);
    assert_eq!(to.len(), from.len());
    // The compiler would turn a loop that it can see through back into `memcpy`.
    let copy = |to: &mut Line, from: &Line| *to = *black_box(from);
    let half = if size_of_val(from) < LONG { 0 } else { from.len() / 2 };
    let ((to_low, to_high), (low, high)) = (to.split_at_mut(half), from.split_at(half));
    for (to, from) in to_low.iter_mut().zip(&mut *to_high).zip(low.iter().zip(high)) {
        copy(to.0, from.0);
        copy(to.1, from.1);
    }
    to_high[half..].iter_mut().zip(&high[half..]).for_each(|(to, from)| copy(to, from));
}
