use allhands_transports::bulk;

use crate::peers::Knomial;
use crate::scratch::scratch;
use crate::{Blocks, Context, Gather, Result};

/// Each rank collects the blocks of its subtree in a binomial tree, and sends them on as one message.
pub async fn binomial(ctx: Context<'_>, Gather { mine, all, root, .. }: Gather<'_>) -> Result<()> {
    let tree = Knomial::new(ctx.rank(), ctx.size(), root, 2);
    match (tree.parent(), tree.subtree().len()) {
        (None, _) => collect(ctx, tree, mine, all).await,
        (Some(parent), 1) => ctx.send(parent, mine).await,
        (Some(parent), ranks) => {
            let mut subtree = scratch(ranks * mine.len());
            collect(ctx, tree, mine, &mut subtree).await?;
            ctx.send(parent, &subtree).await
        }
    }
}

async fn collect(ctx: Context<'_>, tree: Knomial, mine: &[u8], subtree: &mut [u8]) -> Result<()> {
    let blocks = Blocks::Even(mine.len());
    bulk::copy(&mut subtree[blocks.of(ctx.rank() - tree.subtree().start)], mine);
    for child in tree.children() {
        ctx.recv(child, &mut subtree[blocks.span(tree.branch(child))]).await?;
    }
    Ok(())
}
