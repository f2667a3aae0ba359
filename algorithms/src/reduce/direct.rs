use crate::peers::outward;
use crate::{Context, Reduce, Result};

/// Every rank sends its buffer to the root, which reduces them into its own, the nearest first.
pub async fn direct(ctx: Context<'_>, Reduce { data, reducer, root }: Reduce<'_>) -> Result<()> {
    if ctx.rank() == root {
        ctx.absorb(outward(root, ctx.size()), data, reducer).await
    } else {
        ctx.send(root, data).await
    }
}
