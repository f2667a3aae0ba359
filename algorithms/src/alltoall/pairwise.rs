use crate::peers::behind;
use crate::{Alltoall, Context, Result, both};

/// In each of P - 1 rounds, a rank sends to one rank and receives from one, each time one further off.
pub async fn pairwise(ctx: Context<'_>, call: Alltoall<'_>) -> Result<()> {
    let Alltoall { outgoing, outgoing_blocks, incoming, incoming_blocks } = call;
    let (rank, size) = (ctx.rank(), ctx.size());
    let block_for = |peer| &outgoing[outgoing_blocks.of(peer)];
    let (own, others) = incoming_blocks.split(incoming, rank, size);
    let rounds = async {
        for (from, block) in others {
            let to = behind(rank, behind(from, rank, size), size);
            ctx.sendrecv(to, block_for(to), from, block).await?;
        }
        Ok(())
    };
    both(rounds, ctx.copy(block_for(rank), own)).await
}
