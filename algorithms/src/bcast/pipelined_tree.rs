use super::relay;
use crate::peers::Binary;
use crate::segments::{Segments, pipeline};
use crate::{Bcast, Context, Result};

/// Segments follow one another down a binary tree, so no rank sends more than twice the buffer.
pub async fn pipelined_tree(ctx: Context<'_>, Bcast { data, root }: Bcast<'_>) -> Result<()> {
    let tree = Binary::new(ctx.rank(), ctx.size(), root);
    let segments = Segments::relayed(ctx, data.len(), 1);
    pipeline(ctx, segments, data, move |ctx, data| relay(ctx, tree.parent, tree.children(), data))
        .await
}
