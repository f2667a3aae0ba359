use crate::peers::outward;
use crate::{Context, ReduceScatter, Result, both, join};

/// Every rank sends each block straight to its owner, which reduces them, the nearest first.
pub async fn direct(ctx: Context<'_>, call: ReduceScatter<'_>) -> Result<()> {
    let ReduceScatter { all, mine, blocks, reducer } = call;
    let (rank, size) = (ctx.rank(), ctx.size());
    let sends = outward(rank, size).map(move |peer| ctx.send(peer, &all[blocks.of(peer)]));
    both(join(sends), ctx.collect(outward(rank, size), &all[blocks.of(rank)], mine, reducer)).await
}
