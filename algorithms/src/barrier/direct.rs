use crate::peers::{ahead, backward};
use crate::{Barrier, Context, Result, both, join};

/// Every rank signals every other. One round suits ranks that take turns on a core.
pub async fn direct(ctx: Context<'_>, _: Barrier) -> Result<()> {
    let (rank, size) = (ctx.rank(), ctx.size());
    let signals = backward(rank, size).map(move |peer| ctx.send::<u8>(peer, &[]));
    let arrivals =
        (1..size).map(move |distance| ctx.recv::<u8>(ahead(rank, distance, size), &mut []));
    both(join(signals), join(arrivals)).await
}
