//! Collectives that bring the ranks' blocks together.

use allhands_algorithms::{Allgather, Blocks, Call, CallKind, Context, Signature};

use super::{Output, check_length};
use crate::{Collective, Communicator, Element, Result};

impl Communicator {
    /// Fills `all` with every rank's `mine`, in rank order.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let mut all = [0; 3];
    /// world.allgather(&[10 * world.rank()], &mut all).await?;
    /// assert_eq!(all, [0, 10, 20]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// `all` is not `size` times as long as `mine`, and those of
    /// [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn allgather<'a, T: Element>(&self, mine: &'a [T], all: &'a mut [T]) -> Collective<'a> {
        let call = self.begin(allgather_signature(mine));
        Collective::new(call.run(async move |ctx| allgather(ctx, mine, all).await))
    }
}

#[inline]
pub(super) fn allgather_signature<T>(mine: &[T]) -> Signature {
    Signature::new(CallKind::Allgather).of::<T>().count(mine.len())
}

#[inline]
pub(super) async fn allgather<T: Element>(
    ctx: Context<'_>,
    mine: &[T],
    all: &mut [T],
) -> Result<()> {
    let expected = mine.len().saturating_mul(ctx.size());
    check_length(
        CallKind::Allgather,
        "all",
        all.len(),
        expected,
        "as many as `mine` for each rank",
    )?;
    all[ctx.rank() * mine.len()..][..mine.len()].copy_from_slice(mine);
    let (mut all, blocks) = (Output::new(all), Blocks::Even(size_of_val(mine)));
    ctx.run(Call::Allgather(Allgather { all: all.bytes(), blocks })).await?;
    all.commit()
}
