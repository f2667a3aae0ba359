use atomic_refcell::AtomicRefCell;

use crate::peers::Knomial;
use crate::{Allreduce, Context, Operand, Result, Trigger, both, join};

/// Data is reduced up a binomial tree and the result flows down, all set up at once on one counter.
///
/// The heads of the tree's two halves swap what they have, which saves a round: 2 ceil(log2 P) - 1
/// in all. Only 2 (P - 1) messages are sent, which suits ranks that outnumber their cores.
pub async fn tree(ctx: Context<'_>, Allreduce { data, reducer }: Allreduce<'_>) -> Result<()> {
    let (rank, middle) = (ctx.rank(), ctx.size().next_power_of_two() / 2);
    let tree = Knomial::new(rank, ctx.size(), 0, 2);
    let is_below = move |child: &usize| *child != middle;
    // The triggers keep the borrows apart.
    let (data, done) = (&AtomicRefCell::new(data), &ctx.counter());

    let hear = move |child| async move {
        ctx.recv_reduce(child, &mut data.borrow_mut(), reducer, Operand::Higher).await
    };
    let report = async move {
        let data = &mut **data.borrow_mut();
        match tree.parent() {
            None if ctx.size() == 1 => Ok(()),
            None => ctx.exchange_reduce(middle, data, reducer).await,
            Some(parent) if rank == middle => ctx.exchange_reduce(parent, data, reducer).await,
            Some(parent) => {
                ctx.send(parent, data).await?;
                ctx.recv(parent, data).await
            }
        }
    };
    let tell = move |child| async move { ctx.send(child, &data.borrow()).await };

    let children = tree.children().filter(is_below).count();
    let turns = tree.children().filter(is_below).enumerate();
    let up = turns.map(move |(turn, child)| hear(child).after(done, turn).counted(done));
    let over = report.after(done, children).counted(done);
    let deepest_first = tree.children_deepest_first().filter(is_below);
    let down = deepest_first.map(move |child| tell(child).after(done, children + 1));
    both(both(join(up.map(Box::pin)), over), join(down.map(Box::pin))).await
}
