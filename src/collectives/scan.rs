//! Reductions over the ranks up to each.

use allhands_algorithms::{Call, CallKind, Context, Scan};

use super::Output;
use super::reduction::reduction_signature;
use crate::op::Op;
use crate::{Collective, Communicator, Element, Result};

impl Communicator {
    /// Replaces each element of rank `r`'s `data` with its reduction over ranks 0 to `r`.
    ///
    /// ```
    /// use allhands::op::Sum;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let mut data = [10];
    /// world.scan(&mut data, Sum).await?;
    /// assert_eq!(data[0], [10, 20, 30][world.rank()]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn scan<'a, T: Element, O: Op<T> + 'a>(&self, data: &'a mut [T], op: O) -> Collective<'a> {
        let call = self.begin(reduction_signature(CallKind::Scan, data, &op));
        Collective::new(call.run(async move |ctx| scan(ctx, data, &op, true).await))
    }

    /// Replaces each element of rank `r`'s `data` with its reduction over the ranks below `r`.
    ///
    /// Rank 0 gets the operator's identity, which is zero for `Avg`. If the operator is your own
    /// and [has none](crate::op::Custom::with_identity), rank 0's data stays as it is.
    ///
    /// ```
    /// use allhands::op::Sum;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let mut data = [10];
    /// world.exscan(&mut data, Sum).await?;
    /// assert_eq!(data[0], [0, 10, 20][world.rank()]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn exscan<'a, T: Element, O: Op<T> + 'a>(
        &self,
        data: &'a mut [T],
        op: O,
    ) -> Collective<'a> {
        let call = self.begin(reduction_signature(CallKind::Exscan, data, &op));
        Collective::new(call.run(async move |ctx| scan(ctx, data, &op, false).await))
    }
}

#[inline(always)]
fn scan<T: Element>(
    ctx: Context<'_>,
    data: &mut [T],
    op: &impl Op<T>,
    inclusive: bool,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let (mut data, reducer) = (Output::new(data), op.reducer());
        ctx.run(Call::Scan(Scan { data: data.bytes(), reducer, inclusive })).await?;
        match ctx.rank() + usize::from(inclusive) {
            0 => _ = reducer.fill_identity(data.bytes()),
            contributors => ctx.finish(reducer, data.bytes(), contributors).await?,
        }
        data.commit()
    }
}
