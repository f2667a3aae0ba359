use crate::peers::{ahead, behind, distances};
use crate::{Allgather, Context, Result};

/// Each round, a rank doubles the run of blocks that it has, from its own onward (Bruck and others).
///
/// That is ceil(log2 P) rounds for any P. The run is kept at the front of the buffer, so that it is
/// one message, and is rotated into place at the end.
pub async fn bruck(ctx: Context<'_>, call: Allgather<'_>) -> Result<()> {
    let (all, blocks) = call.placed(ctx).await?;
    let (rank, size) = (ctx.rank(), ctx.size());
    let run = |count: usize| match (rank + count).checked_sub(size) {
        None => blocks.span(rank..rank + count).len(),
        Some(wrapped) => blocks.span(rank..size).len() + blocks.start(wrapped),
    };
    all.copy_within(blocks.of(rank), 0);
    for distance in distances(size) {
        let (to, from) = (behind(rank, distance, size), ahead(rank, distance, size));
        let count = distance.min(size - distance);
        let (known, new) = all[..run(distance + count)].split_at_mut(run(distance));
        ctx.sendrecv(to, &known[..run(count)], from, new).await?;
    }
    all.rotate_right(blocks.start(rank));
    Ok(())
}
