use allhands_transports::bulk;

use super::{clip, direct, longest};
use crate::peers::{ahead, behind};
use crate::scratch::scratch;
use crate::segments::Segments;
use crate::{Context, Operand, ReduceScatter, Result, both};

/// How many segments the scratch space holds.
const SEGMENTS: usize = 4;

/// Recursive halving on a circulant graph (Träff): ceil(log2 P) rounds and P - 1 blocks for any P.
///
/// A rank lines up the blocks from its own onward. Each round it keeps the nearer half of them, and
/// sends the rest to the rank that owns the first of those. Long blocks go in *stripes*, each of which
/// is the same part of every block.
pub async fn circulant(ctx: Context<'_>, call: ReduceScatter<'_>) -> Result<()> {
    let (rank, size) = (ctx.rank(), ctx.size());
    if size <= 2 {
        return direct(ctx, call).await;
    }
    let ReduceScatter { all, mine, blocks, reducer } = call;
    let limit = SEGMENTS * ctx.team().segment() / size;
    let stripes = Segments::new(longest(blocks, size), reducer.width(), limit);
    let mut line = scratch(all.len().min(size * stripes.longest));

    for stripe in stripes.ranges() {
        let part = |place| clip(blocks.of(ahead(rank, place, size)), &stripe);
        let length = |places: usize| (0..places).map(|place| part(place).len()).sum::<usize>();
        let mut end = 0;
        for block in (0..size).map(|place| &all[part(place)]) {
            bulk::copy(&mut line[end..][..block.len()], block);
            end += block.len();
        }
        let mut held = size;
        while held > 1 {
            let skip = held.div_ceil(2);
            let (to, from) = (ahead(rank, skip, size), behind(rank, skip, size));
            let (kept, sent) = line[..length(held)].split_at_mut(length(skip));
            let kept = &mut kept[..length(held - skip)];
            both(ctx.send(to, sent), ctx.recv_reduce(from, kept, reducer, Operand::Lower)).await?;
            held = skip;
        }
        let result = clip(0..mine.len(), &stripe);
        bulk::copy(&mut mine[result], &line[..length(1)]);
    }
    Ok(())
}
