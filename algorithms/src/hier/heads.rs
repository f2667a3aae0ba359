//! The collectives in which one head speaks for each host.

use super::layout::{Heads, Layout};
use super::stage;
use crate::scratch::copy_of;
use crate::segments::Segments;
use crate::{Allgather, Allreduce, Barrier, Bcast, Blocks, Call, Context, Gather, Next, Reduce};
use crate::{Result, join};

/// How many segments a head holds of a reduction that it must not write to its own buffer.
const SEGMENTS: usize = 8;

impl Layout {
    pub(super) async fn barrier(&self, ctx: Context<'_>, next: Next<'_>) -> Result<()> {
        let arrivals = Gather { mine: &[], all: &mut [], blocks: Blocks::Even(0), root: 0 };
        stage(ctx, &self.local, next, Call::Gather(arrivals)).await?;
        if let Some(heads) = self.firsts() {
            stage(ctx, heads, next, Call::Barrier(Barrier)).await?;
        }
        self.spread(ctx, &mut [], 0, next).await
    }

    pub(super) async fn bcast(
        &self,
        ctx: Context<'_>,
        call: Bcast<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        let (data, Heads { local, team, root }) = (call.data, self.heads(ctx.team(), call.root));
        if let Some(heads) = &team {
            stage(ctx, heads, next, Call::Bcast(Bcast { data, root })).await?;
        }
        self.spread(ctx, data, local, next).await
    }

    pub(super) async fn reduce(
        &self,
        ctx: Context<'_>,
        call: Reduce<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        let Reduce { data, reducer, root } = call;
        let heads = self.heads(ctx.team(), root);
        let segments = Segments::new(data.len(), reducer.width(), SEGMENTS * self.local.segment());
        for segment in segments.ranges() {
            let mut partial;
            let mut data = &mut data[segment];
            if heads.team.is_some() && ctx.rank() != root {
                partial = copy_of(data);
                data = &mut partial;
            }
            let within = Reduce { data, reducer, root: heads.local };
            stage(ctx, &self.local, next, Call::Reduce(within)).await?;
            if let Some(team) = &heads.team {
                let between = Reduce { data, reducer, root: heads.root };
                stage(ctx, team, next, Call::Reduce(between)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn allreduce(
        &self,
        ctx: Context<'_>,
        Allreduce { data, reducer }: Allreduce<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        stage(ctx, &self.local, next, Call::Reduce(Reduce { data, reducer, root: 0 })).await?;
        if let Some(heads) = self.firsts() {
            stage(ctx, heads, next, Call::Allreduce(Allreduce { data, reducer })).await?;
        }
        self.spread(ctx, data, 0, next).await
    }

    /// Needs the hosts in rank order, so that a host's blocks lie together.
    pub(super) async fn allgather(
        &self,
        ctx: Context<'_>,
        call: Allgather<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        let (all, blocks) = call.placed(ctx).await?;
        if let Some(heads) = self.firsts() {
            let (_, others) = blocks.split(all, ctx.rank(), ctx.size());
            let neighbours = others.take(self.local.size() - 1);
            join(neighbours.map(move |(peer, block)| ctx.recv(peer, block))).await?;
            let firsts = self.hosts.iter().map(|ranks| ranks[0]).chain([ctx.size()]);
            let offsets: Vec<_> = firsts.map(|rank| blocks.start(rank)).collect();
            let between = Allgather { mine: None, all, blocks: Blocks::Offsets(&offsets) };
            stage(ctx, heads, next, Call::Allgather(between)).await?;
        } else {
            ctx.within(&self.local).context().send(0, &all[blocks.of(ctx.rank())]).await?;
        }
        self.spread(ctx, all, 0, next).await
    }

    /// Gives this host's ranks the `data` of its `head`.
    async fn spread(
        &self,
        ctx: Context<'_>,
        data: &mut [u8],
        head: usize,
        next: Next<'_>,
    ) -> Result<()> {
        stage(ctx, &self.local, next, Call::Bcast(Bcast { data, root: head })).await
    }
}
