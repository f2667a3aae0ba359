use futures::future::try_join_all;

use crate::peers::Knomial;
use crate::{Bcast, Context, Result};

const RADIX: usize = 4;

/// Each rank gets the whole buffer from its parent in a k-nomial tree, and passes it to its children.
pub async fn knomial(ctx: Context<'_>, Bcast { data, root }: Bcast<'_>) -> Result<()> {
    let tree = Knomial::new(ctx.rank(), ctx.size(), root, RADIX);
    if let Some(parent) = tree.parent() {
        ctx.recv(parent, data).await?;
    }
    let data = &*data;
    try_join_all(tree.children().map(|child| ctx.send(child, data))).await.map(drop)
}
