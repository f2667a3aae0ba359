use super::{fold_in, fold_out};
use crate::peers::{Fold, Role, distances};
use crate::{Allreduce, Context, Result};

/// Each round, a rank swaps all that it has with the rank across one more dimension of a hypercube.
///
/// That is log2 P rounds of the whole buffer: the fewest rounds, so the best for small data. Both
/// ranks of a pair combine the same operands in the same order, and so get the same bits.
pub async fn recursive_doubling(ctx: Context<'_>, call: Allreduce<'_>) -> Result<()> {
    let (Allreduce { data, reducer }, fold) = (call, Fold::new(ctx.size()));
    if fold.is_paired(ctx.rank()) {
        fold_in(ctx, fold, data, reducer).await?;
    }
    if let Role::Corner { corner, .. } = fold.role(ctx.rank()) {
        for distance in distances(fold.corners) {
            ctx.exchange_reduce(fold.rank(corner ^ distance), data, reducer).await?;
        }
    }
    if fold.is_paired(ctx.rank()) {
        fold_out(ctx, fold, data).await?;
    }
    Ok(())
}
