use crate::blocks::Shares;
use crate::peers::{Knomial, ahead, behind};
use crate::{Bcast, Context, Result, both, disjoint, join};

/// One share per rank is scattered down a binomial tree, and the shares then go round a ring (van de
/// Geijn). None goes to a rank that has it from the scatter, so each rank receives the buffer once.
pub async fn scatter_allgather(ctx: Context<'_>, Bcast { data, root }: Bcast<'_>) -> Result<()> {
    let (rank, size) = (ctx.rank(), ctx.size());
    let (tree, shares) = (Knomial::new(rank, size, root, 2), Shares::new(data.len(), 1, size));
    let scattered = move |rank| tree.at(rank).subtree();

    if let Some(parent) = tree.parent() {
        ctx.recv(parent, &mut data[shares.span(scattered(rank))]).await?;
    }
    for child in tree.children_deepest_first() {
        ctx.send(child, &data[shares.span(scattered(child))]).await?;
    }

    let (next, previous) = (ahead(rank, 1, size), behind(rank, 1, size));
    for round in 1..size {
        let (latest, wanted) = (behind(rank, round - 1, size), behind(rank, round, size));
        let (outgoing, incoming) = disjoint(data, shares.of(latest), shares.of(wanted));
        let send = (!scattered(next).contains(&latest)).then(|| ctx.send(next, outgoing));
        let recv = (!scattered(rank).contains(&wanted)).then(|| ctx.recv(previous, incoming));
        both(join(send), join(recv)).await?;
    }
    Ok(())
}
