//! The long allreduce, whose work is spread over the ranks of each host.

use super::layout::Layout;
use super::stage;
use crate::blocks::Shares;
use crate::peers::outward;
use crate::{Allgather, Allreduce, Blocks, Call, Context, Next, Reducer, Result, both, join};

impl Layout {
    /// Each rail takes a share of the buffer: a reduce-scatter within hosts, an allreduce along every
    /// rail at once, and an allgather within hosts. A rank that is on no rail has an empty share.
    pub(super) async fn allreduce_on_rails(
        &self,
        ctx: Context<'_>,
        Allreduce { data, reducer }: Allreduce<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        let local = &self.local;
        let shares = Shares::new(data.len(), reducer.width(), self.rails);
        let offsets: Vec<_> =
            (0..=local.size()).map(|rank| shares.start(rank.min(self.rails))).collect();
        let blocks = Blocks::Offsets(&offsets);

        reduce_scatter_in_place(ctx.within(local).context(), data, blocks, reducer).await?;
        if let Some(rail) = &self.rail {
            let share = Allreduce { data: &mut data[blocks.of(local.rank())], reducer };
            stage(ctx, rail, next, Call::Allreduce(share)).await?;
        }
        stage(ctx, local, next, Call::Allgather(Allgather { mine: None, all: data, blocks })).await
    }
}

/// As [`direct`](crate::reduce_scatter::direct), but into the rank's own block of the input.
async fn reduce_scatter_in_place(
    ctx: Context<'_>,
    data: &mut [u8],
    blocks: Blocks<'_>,
    reducer: &dyn Reducer,
) -> Result<()> {
    let (rank, size) = (ctx.rank(), ctx.size());
    let (before, rest) = data.split_at_mut(blocks.start(rank));
    let (own, after) = rest.split_at_mut(blocks.of(rank).len());
    let (before, after) = (&*before, &*after);
    let block = move |peer| match peer < rank {
        true => &before[blocks.of(peer)],
        false => &after[blocks.span(rank + 1..peer).len()..][..blocks.of(peer).len()],
    };
    let sends = outward(rank, size).map(move |peer| ctx.send(peer, block(peer)));
    both(join(sends), ctx.absorb(outward(rank, size), own, reducer)).await
}
