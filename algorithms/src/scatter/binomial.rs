use crate::peers::Knomial;
use crate::scratch::scratch;
use crate::{Blocks, Context, Result, Scatter};

/// Each rank gets the blocks of its subtree in a binomial tree as one message, and deals them out.
pub async fn binomial(
    ctx: Context<'_>,
    Scatter { all, mine, root, .. }: Scatter<'_>,
) -> Result<()> {
    let tree = Knomial::new(ctx.rank(), ctx.size(), root, 2);
    match (tree.parent(), tree.subtree().len()) {
        (None, _) => deal(ctx, tree, all, mine).await,
        (Some(parent), 1) => ctx.recv(parent, mine).await,
        (Some(parent), ranks) => {
            let mut subtree = scratch(ranks * mine.len());
            ctx.recv(parent, &mut subtree).await?;
            deal(ctx, tree, &subtree, mine).await
        }
    }
}

async fn deal(ctx: Context<'_>, tree: Knomial, subtree: &[u8], mine: &mut [u8]) -> Result<()> {
    let blocks = Blocks::Even(mine.len());
    for child in tree.children_deepest_first() {
        ctx.send(child, &subtree[blocks.span(tree.branch(child))]).await?;
    }
    ctx.copy(&subtree[blocks.of(ctx.rank() - tree.subtree().start)], mine).await
}
