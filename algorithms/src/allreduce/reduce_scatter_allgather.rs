use std::ops::Range;

use allhands_transports::Limits;

use super::{fold_in, fold_out};
use crate::peers::{Fold, Role, distances};
use crate::{Allreduce, Context, Result, both, disjoint};

/// A reduce-scatter by recursive halving, then an allgather by recursive doubling (Rabenseifner).
///
/// Each round halves the *share* of the buffer that a rank answers for: it keeps one half and lends
/// the other to its peer. The allgather retraces those rounds. The last halving and the first
/// doubling are between the same two ranks, and run as one round trip. A rank sends 2 (P - 1) / P
/// times the buffer, in chunks that are reduced as they arrive.
pub async fn reduce_scatter_allgather(ctx: Context<'_>, call: Allreduce<'_>) -> Result<()> {
    let (Allreduce { data, reducer }, fold) = (call, Fold::new(ctx.size()));
    if fold.is_paired(ctx.rank()) {
        fold_in(ctx, fold, data, reducer).await?;
    }
    if let Role::Corner { corner, .. } = fold.role(ctx.rank()) {
        let (length, width, last) = (data.len(), reducer.width(), fold.corners / 2);
        let halves = |distance| halves(0..length, width, corner, distance);
        let peer = |distance| fold.rank(corner ^ distance);

        for distance in distances(last) {
            let (peer, (lent, kept)) = (peer(distance), halves(distance));
            let (lent, kept) = disjoint(data, lent, kept);
            both(ctx.send(peer, lent), ctx.recv_reduce(peer, kept, reducer, ctx.operand_of(peer)))
                .await?;
        }
        if last > 0 {
            let (lent, kept) = halves(last);
            let (lent, kept) = disjoint(data, lent, kept);
            ctx.round_trip_reduce(peer(last), lent, kept, reducer).await?;
        }
        for distance in distances(last).rev() {
            let (peer, (lent, kept)) = (peer(distance), halves(distance));
            let (lent, kept) = disjoint(data, lent, kept);
            ctx.sendrecv(peer, kept, peer, lent).await?;
        }
    }
    if fold.is_paired(ctx.rank()) {
        fold_out(ctx, fold, data).await?;
    }
    Ok(())
}

/// The half of its share that `corner` lends in the round of `distance`, and the half that it keeps.
fn halves(
    whole: Range<usize>,
    width: usize,
    corner: usize,
    distance: usize,
) -> (Range<usize>, Range<usize>) {
    distances(2 * distance).fold((0..0, whole), |(_, share), distance| {
        // A cut between cache lines leaves both halves in step with a link's memory.
        let unit =
            if share.len() >= 2 * Limits::GRAIN * width { Limits::GRAIN * width } else { width };
        let middle = share.start + share.len() / unit / 2 * unit;
        let (low, high) = (share.start..middle, middle..share.end);
        if corner & distance == 0 { (high, low) } else { (low, high) }
    })
}
