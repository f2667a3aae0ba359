//! Who talks to whom. This is arithmetic only.

mod fold;
mod tree;

pub use fold::{Fold, Role};
pub use tree::Knomial;

/// The powers of two below `size`, in rising order.
#[inline]
pub fn distances(size: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..size.next_power_of_two().ilog2()).map(|round| 1 << round)
}

/// The rank that is `distance` places after `rank` on a ring of `size`, for a `distance` up to `size`.
#[inline]
pub fn ahead(rank: usize, distance: usize, size: usize) -> usize {
    if rank + distance < size { rank + distance } else { rank + distance - size }
}

/// The rank that is `distance` places before `rank`.
#[inline]
pub fn behind(rank: usize, distance: usize, size: usize) -> usize {
    ahead(rank, size - distance, size)
}
