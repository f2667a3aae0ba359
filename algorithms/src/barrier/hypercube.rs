use crate::peers::Knomial;
use crate::{Barrier, Context, Result, Trigger, both, join};

/// Arrivals flow up the spanning tree of a hypercube, and the release flows down.
///
/// The whole barrier is set up at once, on one counter: a rank reports to its parent when all of its
/// children have arrived, and releases them when its parent's answer has been counted too.
pub async fn hypercube(ctx: Context<'_>, _: Barrier) -> Result<()> {
    let tree = Knomial::new(ctx.rank(), ctx.size(), 0, 2);
    let (children, parents) = (tree.children().count(), tree.parent().iter().count());
    let heard = &ctx.counter();
    let hear = move |peer| ctx.recv::<u8>(peer, &mut []).counted(heard);
    let tell = move |peer, threshold| ctx.send::<u8>(peer, &[]).after(heard, threshold);
    let (arrivals, answer) = (tree.children().map(hear), tree.parent().map(hear));
    let report = tree.parent().map(move |parent| tell(parent, children));
    let release = tree.children_deepest_first().map(move |child| tell(child, children + parents));
    both(both(join(arrivals), join(report)), both(join(answer), join(release))).await
}
