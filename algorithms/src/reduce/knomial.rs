use super::relay;
use crate::peers::Knomial;
use crate::segments::Segments;
use crate::{Context, Reduce, Result};

const RADIX: usize = 4;

/// Each rank reduces its children's data with its own, for its parent in a k-nomial tree.
pub async fn knomial(ctx: Context<'_>, Reduce { data, reducer, root }: Reduce<'_>) -> Result<()> {
    let tree = Knomial::new(ctx.rank(), ctx.size(), root, RADIX);
    for segment in Segments::relayed(ctx, data.len(), reducer.width()).ranges() {
        relay(ctx, tree.children(), tree.parent(), &mut data[segment], reducer).await?;
    }
    Ok(())
}
