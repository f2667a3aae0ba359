use crate::peers::{distances, neighbours};
use crate::scratch::copy_of;
use crate::segments::Segments;
use crate::{Context, Operand, Result, Scan, both};

/// Each round, a rank passes what it has to the rank twice as far ahead (Hillis and Steele).
///
/// That is ceil(log2 P) rounds for each segment. An exclusive scan first moves all data one rank on,
/// and then scans without rank 0.
pub async fn recursive_doubling(ctx: Context<'_>, call: Scan<'_>) -> Result<()> {
    let (Scan { data, reducer, inclusive }, rank, size) = (call, ctx.rank(), ctx.size());
    let first = usize::from(!inclusive);
    for segment in Segments::relayed(ctx, data.len(), reducer.width()).ranges() {
        let data = &mut data[segment];
        if !inclusive {
            shift(ctx, neighbours(rank, 1, 0..size), data, |from, data| ctx.recv(from, data))
                .await?;
        }
        for distance in distances(size - first).filter(|_| rank >= first) {
            let receive = |from, data| ctx.recv_reduce(from, data, reducer, Operand::Lower);
            shift(ctx, neighbours(rank, distance, first..size), data, receive).await?;
        }
    }
    Ok(())
}

/// Sends `data` as it is now to `to`, while `receive` changes it by what comes from `from`.
async fn shift<'d, F: Future<Output = Result<()>>>(
    ctx: Context<'_>,
    (from, to): (Option<usize>, Option<usize>),
    data: &'d mut [u8],
    receive: impl FnOnce(usize, &'d mut [u8]) -> F,
) -> Result<()> {
    match (from, to) {
        (None, None) => Ok(()),
        (None, Some(to)) => ctx.send(to, data).await,
        (Some(from), None) => receive(from, data).await,
        (Some(from), Some(to)) => {
            let before = copy_of(data);
            both(ctx.send(to, &before), receive(from, data)).await
        }
    }
}
