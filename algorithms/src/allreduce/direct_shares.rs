use crate::blocks::Shares;
use crate::peers::outward;
use crate::segments::Segments;
use crate::{Allgather, Allreduce, Blocks, Context, Result, allgather, both, join};

/// Every rank gets its *share* of every other's buffer, reduces it, and sends them all the result.
///
/// That is two rounds for each *lap* of one segment per rank, and a rank sends 2 (P - 1) / P times the
/// buffer.
pub async fn direct_shares(ctx: Context<'_>, call: Allreduce<'_>) -> Result<()> {
    let (Allreduce { data, reducer }, rank, size) = (call, ctx.rank(), ctx.size());
    for lap in Segments::new(data.len(), reducer.width(), size * ctx.team().segment()).ranges() {
        let all = &mut data[lap];
        let shares = Shares::new(all.len(), reducer.width(), size);
        let offsets: Vec<_> = (0..=size).map(|share| shares.start(share)).collect();
        let blocks = Blocks::Offsets(&offsets);

        let (before, rest) = all.split_at_mut(offsets[rank]);
        let (own, after) = rest.split_at_mut(blocks.of(rank).len());
        let (before, after, skipped) = (&*before, &*after, offsets[rank + 1]);
        let share_of = |peer| match blocks.of(peer) {
            share if peer < rank => &before[share],
            share => &after[share.start - skipped..share.end - skipped],
        };
        let sends = join(outward(rank, size).map(|peer| ctx.send(peer, share_of(peer))));
        both(sends, ctx.absorb(outward(rank, size), own, reducer)).await?;

        allgather::direct(ctx, Allgather { mine: None, all, blocks }).await?;
    }
    Ok(())
}
