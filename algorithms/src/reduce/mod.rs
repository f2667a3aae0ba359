//! Reduce algorithms.

mod direct;
mod knomial;
mod pipelined_tree;

pub use direct::direct;
pub use knomial::knomial;
pub use pipelined_tree::pipelined_tree;

use crate::scratch::scratch;
use crate::{Context, Reducer, Result};

/// Reduces what `children` send with `data`: for `parent` if there is one, and else into `data`.
#[inline]
async fn relay(
    ctx: Context<'_>,
    children: impl Iterator<Item = usize>,
    parent: Option<usize>,
    data: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let mut children = children.peekable();
    match parent {
        None => ctx.absorb(children, data, reducer).await,
        Some(parent) if children.peek().is_none() => ctx.send(parent, data).await,
        Some(parent) => {
            let mut partial = scratch(data.len());
            ctx.collect(children, data, &mut partial, reducer).await?;
            ctx.send(parent, &partial).await
        }
    }
}
