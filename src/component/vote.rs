//! How ranks agree before they have a chain to run collectives by.

use allhands_algorithms::allreduce::recursive_doubling;
use allhands_algorithms::{Allreduce, Context};

use crate::Result;
use crate::op::{Min, Op};

/// The words in a stripe. However long a ballot is, each message is small enough to go eagerly.
const STRIPE: usize = 32;

/// Replaces each word of `ballot` by the least that any rank has there.
pub(super) async fn least(ctx: Context<'_>, ballot: &mut [u64]) -> Result<()> {
    let mut scratch = [0; STRIPE];
    for stripe in ballot.chunks_mut(STRIPE) {
        let scratch = &mut scratch[..stripe.len()];
        scratch.copy_from_slice(stripe);
        let data = bytemuck::cast_slice_mut(scratch);
        recursive_doubling(ctx, Allreduce { data, reducer: Op::<u64>::reducer(&Min) }).await?;
        stripe.copy_from_slice(scratch);
    }
    Ok(())
}
