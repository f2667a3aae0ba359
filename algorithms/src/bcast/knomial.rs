use super::relay;
use crate::peers::Knomial;
use crate::{Bcast, Context, Result};

const RADIX: usize = 4;

/// Each rank gets the whole buffer from its parent in a k-nomial tree, and passes it to its children.
pub async fn knomial(ctx: Context<'_>, Bcast { data, root }: Bcast<'_>) -> Result<()> {
    let tree = Knomial::new(ctx.rank(), ctx.size(), root, RADIX);
    relay(ctx, tree.parent(), tree.children_deepest_first(), data).await
}
