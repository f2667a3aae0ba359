use allhands_transports::bulk;

use crate::peers::neighbours;
use crate::scratch::scratch;
use crate::segments::Segments;
use crate::{Context, Operand, Result, Scan};

/// Each rank gets the reduction of all ranks before it, adds its own data and passes that on.
///
/// That is P - 1 rounds, in which the segments of a long buffer follow one another.
pub async fn chain(ctx: Context<'_>, Scan { data, reducer, inclusive }: Scan<'_>) -> Result<()> {
    let (previous, next) = neighbours(ctx.rank(), 1, 0..ctx.size());
    for segment in Segments::relayed(ctx, data.len(), reducer.width()).ranges() {
        let own = &mut data[segment];
        match (previous, next) {
            (None, None) => {}
            (None, Some(next)) => ctx.send(next, own).await?,
            (Some(previous), _) if inclusive => {
                ctx.recv_reduce(previous, own, reducer, Operand::Lower).await?;
                if let Some(next) = next {
                    ctx.send(next, own).await?;
                }
            }
            (Some(previous), None) => ctx.recv(previous, own).await?,
            (Some(previous), Some(next)) => {
                let mut onward = scratch(own.len());
                ctx.recv_elements(previous, own.len(), reducer, |at, lower| {
                    let own = &mut own[at..][..lower.len()];
                    reducer.combine(&mut onward[at..][..lower.len()], lower, own);
                    bulk::copy(own, lower);
                })
                .await?;
                ctx.send(next, &onward).await?;
            }
        }
    }
    Ok(())
}
