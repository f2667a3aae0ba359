//! Working on a long buffer a segment at a time, to forward it early or to bound scratch space.

use std::ops::Range;

use smallvec::SmallVec;

use crate::Context;

/// Working space, which is not allocated when it is small.
pub(crate) type Scratch = SmallVec<[u8; 64]>;

#[inline]
pub(crate) fn scratch(length: usize) -> Scratch {
    Scratch::from_elem(0, length)
}

/// A length, cut into segments of whole elements. Nothing is one empty segment, since a call with
/// no data still communicates.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segments {
    length: usize,
    /// The length of each but the last.
    pub(crate) longest: usize,
}

impl Segments {
    /// Segments of up to `limit` bytes, or of one element of `width` bytes if that is more.
    #[inline]
    pub(crate) fn new(length: usize, width: usize, limit: usize) -> Self {
        let longest = if length <= limit { length } else { (limit / width).max(1) * width };
        Self { length, longest }
    }

    /// Segments for data that ranks pass on. Two ranks pass nothing on, so they do not cut it.
    #[inline]
    pub(crate) fn relayed(ctx: Context<'_>, length: usize, width: usize) -> Self {
        Self::new(length, width, if ctx.size() > 2 { ctx.team().segment() } else { length })
    }

    #[inline]
    pub(crate) fn ranges(self) -> impl Iterator<Item = Range<usize>> {
        let from = move |start: usize| start..self.length.min(start + self.longest);
        std::iter::successors(Some(from(0)), move |last| {
            (last.end < self.length).then(|| from(last.end))
        })
    }
}
