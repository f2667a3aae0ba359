use crate::blocks::Shares;
use crate::peers::{ahead, behind};
use crate::segments::{Segments, pipeline};
use crate::{Allreduce, Context, Operand, Reducer, Result, both, disjoint};

/// A reduce-scatter one way around a ring, then an allgather the other way.
///
/// The buffer is cut into *laps* of one segment per rank, several of which go round at once. A lap
/// has one *share* per rank, which collects every rank's data in P - 1 rounds. The last of those is a
/// round trip, and P - 2 more spread the results. A rank sends 2 (P - 1) / P times the buffer.
pub async fn ring(ctx: Context<'_>, Allreduce { data, reducer }: Allreduce<'_>) -> Result<()> {
    if ctx.size() == 1 {
        return Ok(());
    }
    let laps = Segments::new(data.len(), reducer.width(), ctx.size() * ctx.team().segment());
    pipeline(ctx, laps, data, move |ctx, data| lap(ctx, data, reducer)).await
}

async fn lap(ctx: Context<'_>, data: &mut [u8], reducer: &dyn Reducer) -> Result<()> {
    let (rank, size) = (ctx.rank(), ctx.size());
    let (next, previous) = (ahead(rank, 1, size), behind(rank, 1, size));
    let shares = Shares::new(data.len(), reducer.width(), size);
    let share = |distance| shares.of(ahead(rank, distance, size));

    for distance in (2..size).rev() {
        let (outgoing, incoming) = disjoint(data, share(distance + 1), share(distance));
        both(
            ctx.send(next, outgoing),
            ctx.recv_reduce(previous, incoming, reducer, Operand::Lower),
        )
        .await?;
    }
    let (lent, kept) = disjoint(data, share(2), share(1));
    ctx.round_trip_reduce_along(next, lent, previous, kept, reducer).await?;
    for distance in 2..size {
        let (outgoing, incoming) = disjoint(data, share(distance), share(distance + 1));
        ctx.sendrecv(previous, outgoing, next, incoming).await?;
    }
    Ok(())
}
