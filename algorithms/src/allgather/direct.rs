use crate::peers::backward;
use crate::{Allgather, Context, Result, both, join};

/// Every rank sends its block straight to every other, many at a time.
pub async fn direct(ctx: Context<'_>, Allgather { all, blocks }: Allgather<'_>) -> Result<()> {
    let (rank, size) = (ctx.rank(), ctx.size());
    let (own, others) = blocks.split(all, rank, size);
    let own = &*own;
    both(
        join(backward(rank, size).map(move |peer| ctx.send(peer, own))),
        join(others.map(move |(peer, block)| ctx.recv(peer, block))),
    )
    .await
}
