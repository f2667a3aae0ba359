use crate::peers::backward;
use crate::{Allgather, Context, Result, both, join};

/// Every rank sends its block straight to every other, many at a time.
pub async fn direct(ctx: Context<'_>, call: Allgather<'_>) -> Result<()> {
    let (Allgather { mine, all, blocks }, rank, size) = (call, ctx.rank(), ctx.size());
    let (own, others) = blocks.split(all, rank, size);
    let (mine, placing) = match mine {
        Some(mine) => (mine, ctx.copy(mine, own)),
        None => (&*own, ctx.copy(&[], &mut [])),
    };
    let sends = join(backward(rank, size).map(move |peer| ctx.send(peer, mine)));
    let receives = join(others.map(move |(peer, block)| ctx.recv(peer, block)));
    both(both(sends, placing), receives).await
}
