//! Reduce-scatter algorithms.

mod circulant;
mod direct;
mod ring;

pub use circulant::circulant;
pub use direct::direct;
pub use ring::ring;

use std::ops::Range;

use crate::Blocks;

/// The length of the longest of `size` blocks.
fn longest(blocks: Blocks<'_>, size: usize) -> usize {
    (0..size).map(|rank| blocks.of(rank).len()).max().unwrap_or(0)
}

/// As much as `block` has of `stripe`, which is a range of offsets within every block.
fn clip(block: Range<usize>, stripe: &Range<usize>) -> Range<usize> {
    block.end.min(block.start + stripe.start)..block.end.min(block.start + stripe.end)
}
