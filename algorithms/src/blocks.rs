//! How a buffer is divided among ranks.

use std::ops::Range;

use crate::peers::ahead;

/// The byte range of each rank's block in a buffer. Blocks lie in rank order with no gaps.
#[derive(Clone, Copy, Debug)]
pub enum Blocks<'a> {
    /// Every block has this many bytes.
    Even(usize),
    /// Where each block starts, and then where the last one ends.
    Offsets(&'a [usize]),
}

impl Blocks<'_> {
    /// Where `rank`'s block starts. For one past the last rank, that is the end of the buffer.
    #[inline]
    pub fn start(self, rank: usize) -> usize {
        match self {
            Self::Even(length) => rank * length,
            Self::Offsets(offsets) => offsets[rank],
        }
    }

    /// The block of `rank`.
    #[inline]
    pub fn of(self, rank: usize) -> Range<usize> {
        self.span(rank..rank + 1)
    }

    /// The blocks of `ranks`, together.
    #[inline]
    pub fn span(self, ranks: Range<usize>) -> Range<usize> {
        self.start(ranks.start)..self.start(ranks.end)
    }

    /// The block of `rank` in `all`, and then each other of the `size` ranks with its block, around
    /// the ring from the next one.
    #[inline]
    pub fn split(
        self,
        all: &mut [u8],
        rank: usize,
        size: usize,
    ) -> (&mut [u8], impl Iterator<Item = (usize, &mut [u8])>) {
        let (mut before, rest) = all.split_at_mut(self.start(rank));
        let (own, mut after) = rest.split_at_mut(self.of(rank).len());
        let others = (1..size).map(move |distance| {
            let peer = ahead(rank, distance, size);
            let side = if peer > rank { &mut after } else { &mut before };
            let block;
            (block, *side) = std::mem::take(side).split_at_mut(self.of(peer).len());
            (peer, block)
        });
        (own, others)
    }
}

/// Two disjoint parts of `data`: one to send and one to receive into.
///
/// # Panics
/// If the ranges overlap or reach beyond `data`.
#[inline]
pub fn disjoint(
    data: &mut [u8],
    first: Range<usize>,
    second: Range<usize>,
) -> (&mut [u8], &mut [u8]) {
    let [first, second] = data.get_disjoint_mut([first, second]).expect("blocks do not overlap");
    (first, second)
}

/// A buffer divided as evenly as whole elements allow, the longer shares first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shares {
    width: usize,
    /// How many elements every share has, and how many shares have one more.
    least: usize,
    longer: usize,
}

impl Shares {
    pub(crate) fn new(length: usize, width: usize, shares: usize) -> Self {
        let count = length / width;
        Self { width, least: count / shares, longer: count % shares }
    }

    pub(crate) fn start(self, share: usize) -> usize {
        (share * self.least + share.min(self.longer)) * self.width
    }

    pub(crate) fn of(self, share: usize) -> Range<usize> {
        self.span(share..share + 1)
    }

    pub(crate) fn span(self, shares: Range<usize>) -> Range<usize> {
        self.start(shares.start)..self.start(shares.end)
    }
}
