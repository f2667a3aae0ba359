use futures::future::try_join_all;
use futures::try_join;

use crate::peers::Knomial;
use crate::{Barrier, Context, Result, Trigger};

/// Arrivals flow up the spanning tree of a hypercube, and the release flows down.
///
/// The whole barrier is set up at once, on one counter: a rank reports to its parent when all of its
/// children have arrived, and releases them when its parent's answer has been counted too.
pub async fn hypercube(ctx: Context<'_>, _: Barrier) -> Result<()> {
    let tree = Knomial::new(ctx.rank(), ctx.size(), 0, 2);
    let (children, parents) = (tree.children().count(), tree.parent().iter().count());
    let heard = ctx.counter();
    let hear = |peer| ctx.recv::<u8>(peer, &mut []).counted(&heard);
    let tell = |peer, threshold| ctx.send::<u8>(peer, &[]).after(&heard, threshold);
    try_join!(
        try_join_all(tree.children().chain(tree.parent()).map(hear)),
        try_join_all(tree.parent().map(|parent| tell(parent, children))),
        try_join_all(tree.children().map(|child| tell(child, children + parents))),
    )?;
    Ok(())
}
