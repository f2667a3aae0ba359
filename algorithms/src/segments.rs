//! Working on a long buffer a segment at a time, to forward it early or to bound scratch space.

use std::ops::Range;

use crate::{Context, Result, Trigger, join};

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

/// How many segments of a pipeline are under way at once.
const DEPTH: usize = 4;

/// Runs `stage` on each segment of `data`, with a step of its own. Each is triggered by the end of
/// an earlier one, so a rank receives one segment while it passes on another.
pub(crate) fn pipeline<'a, F: Future<Output = Result<()>> + Send>(
    ctx: Context<'a>,
    segments: Segments,
    mut data: &'a mut [u8],
    stage: impl Fn(Context<'a>, &'a mut [u8]) -> F + Send,
) -> impl Future<Output = Result<()>> + Send {
    let stages = segments.ranges().enumerate().map(move |(index, range)| {
        let segment;
        (segment, data) = std::mem::take(&mut data).split_at_mut(range.len());
        stage(ctx.step(index), segment)
    });
    staggered(ctx, stages)
}

async fn staggered<F: Future<Output = Result<()>> + Send>(
    ctx: Context<'_>,
    stages: impl Iterator<Item = F> + Send,
) -> Result<()> {
    let ended = &ctx.counter();
    let triggered = move |(stage, count): (F, usize)| {
        Box::pin(stage.after(ended, count.saturating_sub(DEPTH)).counted(ended))
    };
    join(stages.zip(1..).map(triggered)).await
}
