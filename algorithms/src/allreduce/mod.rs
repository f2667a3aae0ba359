//! Allreduce algorithms.

mod direct;
mod direct_shares;
mod recursive_doubling;
mod reduce_scatter_allgather;
mod ring;
mod tree;

pub use direct::direct;
pub use direct_shares::direct_shares;
pub use recursive_doubling::recursive_doubling;
pub use reduce_scatter_allgather::reduce_scatter_allgather;
pub use ring::ring;
pub use tree::tree;

use crate::peers::{Fold, Role};
use crate::{Context, Operand, Reducer, Result};

/// Has each extra rank of `fold` hand its data to its proxy.
async fn fold_in(
    ctx: Context<'_>,
    fold: Fold,
    data: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    match fold.role(ctx.rank()) {
        Role::Extra { proxy } => ctx.send(proxy, data).await,
        Role::Corner { extra: Some(extra), .. } => {
            ctx.recv_reduce(extra, data, reducer, Operand::Lower).await
        }
        Role::Corner { .. } => Ok(()),
    }
}

/// Has each proxy hand the result back.
async fn fold_out(ctx: Context<'_>, fold: Fold, data: &mut [u8]) -> Result<()> {
    match fold.role(ctx.rank()) {
        Role::Extra { proxy } => ctx.recv(proxy, data).await,
        Role::Corner { extra: Some(extra), .. } => ctx.send(extra, data).await,
        Role::Corner { .. } => Ok(()),
    }
}
