use crate::peers::{ahead, behind};
use crate::{Allgather, Context, Result, disjoint};

/// In each of P - 1 rounds, a rank passes on the block that it got last.
pub async fn ring(ctx: Context<'_>, call: Allgather<'_>) -> Result<()> {
    let (all, blocks) = call.placed(ctx).await?;
    let (rank, size) = (ctx.rank(), ctx.size());
    let (next, previous) = (ahead(rank, 1, size), behind(rank, 1, size));
    let block = |distance| blocks.of(behind(rank, distance, size));
    for round in 1..size {
        let (outgoing, incoming) = disjoint(all, block(round - 1), block(round));
        ctx.sendrecv(next, outgoing, previous, incoming).await?;
    }
    Ok(())
}
