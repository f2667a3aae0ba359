use super::{clip, direct, longest};
use crate::peers::{ahead, behind};
use crate::scratch::scratch;
use crate::segments::Segments;
use crate::{Context, ReduceScatter, Result, both};

/// Each block goes once round a ring, collecting every rank's data, and ends at its owner.
///
/// That is P - 1 rounds for each *stripe*, which is the same segment of every block.
pub async fn ring(ctx: Context<'_>, call: ReduceScatter<'_>) -> Result<()> {
    let (rank, size) = (ctx.rank(), ctx.size());
    if size <= 2 {
        return direct(ctx, call).await;
    }
    let ReduceScatter { all, mine, blocks, reducer } = call;
    let (next, previous) = (ahead(rank, 1, size), behind(rank, 1, size));
    let stripes = Segments::relayed(ctx, longest(blocks, size), reducer.width());
    let mut space = scratch(2 * stripes.longest);
    let (mut departing, mut arriving) = space.split_at_mut(stripes.longest);

    for stripe in stripes.ranges() {
        let own = |round| &all[clip(blocks.of(behind(rank, round, size)), &stripe)];
        let result = clip(0..mine.len(), &stripe);
        for round in 1..size {
            let outgoing = if round == 1 { own(1) } else { &departing[..own(round).len()] };
            let output = if round + 1 == size { &mut mine[result.clone()] } else { &mut *arriving };
            both(
                ctx.send(next, outgoing),
                ctx.recv_combine(previous, own(round + 1), output, reducer),
            )
            .await?;
            std::mem::swap(&mut departing, &mut arriving);
        }
    }
    Ok(())
}
