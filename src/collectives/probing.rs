//! The v-forms where each part goes straight to its rank, whose first frame then tells its length.
//! That saves the round of [announcements](super::announcement) that other algorithms need.

use allhands_algorithms::peers::backward;
use allhands_algorithms::{Blocks, CallKind, Context, Gather, JOIN_WINDOW, both, gather, join};
use futures::TryFutureExt;

use super::Arrivals;
use super::layout::in_bytes;
use crate::parts::Offsets;
use crate::{Element, Parts, Result};

/// Whether the lengths can be probed in a call whose parts move as a collective of this `kind`.
#[inline]
pub(super) fn can_probe<T>(ctx: Context<'_>, kind: CallKind) -> bool {
    // A rank takes no part until it knows all lengths, so all sends must be under way at once.
    let has_one_root = matches!(kind, CallKind::Gather | CallKind::Scatter);
    size_of::<T>() > 0 && (has_one_root || ctx.size() <= JOIN_WINDOW + 1) && ctx.goes_direct(kind)
}

/// The number of elements in the next message from `peer`.
#[inline]
pub(super) fn count_from<T>(
    ctx: Context<'_>,
    peer: usize,
) -> impl Future<Output = Result<usize>> + Unpin + Send {
    ctx.probe(peer).map_ok(|bytes| bytes / size_of::<T>())
}

/// Replaces `parts` by a part from every other rank, and `own`.
#[inline]
pub(super) async fn gather_parts<T: Element>(
    ctx: Context<'_>,
    kind: CallKind,
    own: &[T],
    parts: &mut Parts<T>,
) -> Result<()> {
    let (root, mut offsets) = (ctx.rank(), Offsets::from_elem(own.len(), ctx.size() + 1));
    // Each rank's count goes where its part will end. All at once, so a late rank hides no failure.
    let others = offsets[1..].iter_mut().enumerate().filter(|&(rank, _)| rank != root);
    join(others.map(|(rank, slot)| count_from::<T>(ctx, rank).map_ok(move |count| *slot = count)))
        .await?;
    offsets[0] = 0;
    let end = offsets.iter_mut().fold(0, |start: usize, slot| {
        *slot = start.saturating_add(*slot);
        *slot
    });
    let mut all = Arrivals::new(kind, end, parts.take_spare())?;
    let (blocks, mine) = (Blocks::Offsets(&in_bytes::<T>(&offsets)), bytemuck::cast_slice(own));
    gather::direct(ctx, Gather { mine, all: all.bytes(), blocks, root }).await?;
    *parts = Parts::new(all.commit()?, offsets);
    Ok(())
}

/// Sends each rank the `part_for` it, and replaces `parts` by those that come.
#[inline]
pub(super) async fn trade_parts<'a, T: Element>(
    ctx: Context<'_>,
    kind: CallKind,
    part_for: impl Fn(usize) -> &'a [T] + Send,
    parts: &mut Parts<T>,
) -> Result<()> {
    let own = part_for(ctx.rank());
    let sends = backward(ctx.rank(), ctx.size()).map(move |peer| ctx.send(peer, part_for(peer)));
    both(join(sends), gather_parts(ctx, kind, own, parts)).await
}
