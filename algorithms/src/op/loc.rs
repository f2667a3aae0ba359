//! A value together with where it was found.

use std::fmt;
use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};

use super::number::Real;

/// An element for [`MinLoc`](super::MinLoc) and [`MaxLoc`](super::MaxLoc): a value and an index,
/// such as a rank or a position in a distributed array.
///
/// ```
/// # use allhands_algorithms::op::Loc;
/// let best = Loc::new(0.25_f32, 3);
/// assert_eq!((best.value(), best.index()), (0.25, 3));
/// ```
///
/// It has no padding, and takes 16 bytes, or 24 with a 128-bit value.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Loc<T>
where
    T: Real,
{
    /// A whole word, since loops over elements of 9 to 12 bytes do not vectorize.
    value: T::Word,
    index: usize,
}

impl<T: Real> Loc<T> {
    /// `value`, found at `index`.
    #[inline(always)]
    pub fn new(value: T, index: usize) -> Self {
        Self { value: value.to_word(), index }
    }

    /// The value.
    #[inline(always)]
    pub fn value(self) -> T {
        T::from_word(self.value)
    }

    /// Where the value was found.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.index
    }

    #[inline(always)]
    pub(super) fn lesser(self, other: Self) -> Self {
        self.choose(other, T::min_key, Ord::min)
    }

    #[inline(always)]
    pub(super) fn greater(self, other: Self) -> Self {
        self.choose(other, T::max_key, Ord::max)
    }

    #[inline(always)]
    fn choose(
        self,
        other: Self,
        key: impl Fn(T) -> T::Key,
        better: impl Fn(T::Key, T::Key) -> T::Key,
    ) -> Self {
        let (own_key, other_key) = (key(self.value()), key(other.value()));
        let best = better(own_key, other_key);
        let index = |key, index| select_unpredictable(key == best, index, usize::MAX);
        Self::new(T::from_key(best), index(own_key, self.index).min(index(other_key, other.index)))
    }
}

impl<T: Real> Default for Loc<T> {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl<T: Real + PartialEq> PartialEq for Loc<T> {
    fn eq(&self, other: &Self) -> bool {
        (self.value(), self.index()) == (other.value(), other.index())
    }
}

impl<T: Real + Eq> Eq for Loc<T> {}

impl<T: Real + fmt::Debug> fmt::Debug for Loc<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loc").field("value", &self.value()).field("index", &self.index()).finish()
    }
}
