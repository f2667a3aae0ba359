use crate::peers::{ahead, behind, distances};
use crate::{Barrier, Context, Result};

/// Each round, a rank signals the one twice as far ahead (Hensgen, Finkel and Manber), so after
/// ceil(log2 P) rounds it has heard of all.
pub async fn dissemination(ctx: Context<'_>, _: Barrier) -> Result<()> {
    let (rank, size) = (ctx.rank(), ctx.size());
    for distance in distances(size) {
        let (to, from) = (ahead(rank, distance, size), behind(rank, distance, size));
        ctx.sendrecv::<u8>(to, &[], from, &mut []).await?;
    }
    Ok(())
}
