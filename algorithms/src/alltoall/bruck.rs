use allhands_transports::bulk;

use crate::peers::{ahead, behind, distances};
use crate::scratch::scratch;
use crate::{Alltoall, Context, Result};

/// Each block travels by the binary digits of how far it has to go (Bruck and others).
///
/// That is ceil(log2 P) rounds, each with up to half of the blocks in one message. A block whose
/// *journey* is j ranks rests, at every stop, in the output's place for the rank j behind. So it is
/// in the right place when it arrives.
pub async fn bruck(ctx: Context<'_>, call: Alltoall<'_>) -> Result<()> {
    let Alltoall { outgoing, outgoing_blocks: blocks, incoming, .. } = call;
    let (rank, size, length) = (ctx.rank(), ctx.size(), blocks.of(0).len());
    let place = move |journey| blocks.of(behind(rank, journey, size));
    for journey in 0..size {
        bulk::copy(&mut incoming[place(journey)], &outgoing[blocks.of(ahead(rank, journey, size))]);
    }
    let mut space = scratch(size / 2 * length * 2);
    let (departing, arriving) = space.split_at_mut(size / 2 * length);
    for distance in distances(size) {
        let moving = || (0..size).filter(move |journey| journey & distance != 0).enumerate();
        for (seat, journey) in moving() {
            bulk::copy(&mut departing[blocks.of(seat)], &incoming[place(journey)]);
        }
        let (to, from) = (ahead(rank, distance, size), behind(rank, distance, size));
        let taken = moving().count() * length;
        ctx.sendrecv(to, &departing[..taken], from, &mut arriving[..taken]).await?;
        for (seat, journey) in moving() {
            bulk::copy(&mut incoming[place(journey)], &arriving[blocks.of(seat)]);
        }
    }
    Ok(())
}
