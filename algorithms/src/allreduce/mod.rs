//! Allreduce algorithms.

mod recursive_doubling;
mod reduce_scatter_allgather;

pub use recursive_doubling::recursive_doubling;
pub use reduce_scatter_allgather::reduce_scatter_allgather;

use crate::peers::{Fold, Role};
use crate::{Context, Operand, Reducer, Result};

/// Runs `on_hypercube`, given this rank's corner, after the extra ranks of `fold` have handed their
/// data to their proxies. Then the proxies hand back the result.
#[inline]
async fn folded(
    ctx: Context<'_>,
    fold: Fold,
    data: &mut [u8],
    reducer: &dyn Reducer,
    on_hypercube: impl AsyncFnOnce(usize, &mut [u8]) -> Result<()>,
) -> Result<()> {
    match fold.role(ctx.rank()) {
        Role::Extra { proxy } => {
            ctx.send(proxy, data).await?;
            ctx.recv(proxy, data).await
        }
        Role::Corner { corner, extra } => {
            if let Some(extra) = extra {
                ctx.recv_reduce(extra, data, reducer, Operand::Lower).await?;
            }
            on_hypercube(corner, data).await?;
            match extra {
                Some(extra) => ctx.send(extra, data).await,
                None => Ok(()),
            }
        }
    }
}
