use allhands_transports::bulk;

use crate::peers::backward;
use crate::scratch::scratch;
use crate::{Allreduce, Context, Operand, Result, both, join};

/// Every rank sends its buffer to every other, and reduces all of them itself in rank order.
///
/// That is one round, which suits short buffers and ranks that take turns on a core.
pub async fn direct(ctx: Context<'_>, Allreduce { data, reducer }: Allreduce<'_>) -> Result<()> {
    let (rank, size, own) = (ctx.rank(), ctx.size(), &*data);
    let mut total = scratch(own.len());
    let reduce = async {
        for peer in 0..size {
            match (peer == rank, peer == 0) {
                (true, true) => bulk::copy(&mut total, own),
                (true, false) => reducer.append(&mut total, own),
                (false, true) => ctx.recv(peer, &mut total).await?,
                (false, false) => {
                    ctx.recv_reduce(peer, &mut total, reducer, Operand::Higher).await?
                }
            }
        }
        Ok(())
    };
    both(join(backward(rank, size).map(move |peer| ctx.send_for_reply(peer, own))), reduce).await?;
    bulk::copy(data, &total);
    Ok(())
}
