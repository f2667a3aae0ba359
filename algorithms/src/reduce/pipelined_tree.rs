use super::relay;
use crate::peers::Binary;
use crate::segments::{Segments, pipeline};
use crate::{Context, Reduce, Result};

/// Segments follow one another up a binary tree, so no rank receives more than twice the buffer.
pub async fn pipelined_tree(ctx: Context<'_>, call: Reduce<'_>) -> Result<()> {
    let Reduce { data, reducer, root } = call;
    let tree = Binary::new(ctx.rank(), ctx.size(), root);
    let segments = Segments::relayed(ctx, data.len(), reducer.width());
    pipeline(ctx, segments, data, move |ctx, data| {
        relay(ctx, tree.children(), tree.parent, data, reducer)
    })
    .await
}
