//! Reductions of equally long buffers.

use allhands_algorithms::{Allreduce, Call, CallKind, Context, Reduce, Signature};

use super::{Output, check_length};
use crate::op::Op;
use crate::{Collective, Communicator, Element, Result};

impl Communicator {
    /// Replaces each element of `data` with its reduction over all ranks. Every rank gets the same
    /// bits.
    ///
    /// ```
    /// use allhands::op::Sum;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let mut data = [1.0, world.rank() as f32];
    /// world.allreduce(&mut data, Sum).await?;
    /// assert_eq!(data, [3.0, 3.0]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    #[inline]
    pub fn allreduce<'a, T: Element, O: Op<T> + 'a>(
        &self,
        data: &'a mut [T],
        op: O,
    ) -> Collective<'a> {
        let call = self.begin(reduction_signature(CallKind::Allreduce, data, &op));
        Collective::new(call.run(async move |ctx| allreduce(ctx, data, &op).await))
    }

    /// As [`allreduce`](Self::allreduce), but `input` stays whole, so a failed call can be retried.
    ///
    /// ```
    /// use allhands::op::Max;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let mut highest = [0];
    /// world.allreduce_into(&[world.rank()], &mut highest, Max).await?;
    /// assert_eq!(highest, [2]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// The lengths differ, and those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn allreduce_into<'a, T: Element, O: Op<T> + 'a>(
        &self,
        input: &'a [T],
        output: &'a mut [T],
        op: O,
    ) -> Collective<'a> {
        let call = self.begin(reduction_signature(CallKind::Allreduce, input, &op));
        Collective::new(call.run(async move |ctx| {
            check_length(
                CallKind::Allreduce,
                "output",
                output.len(),
                input.len(),
                "as many as `input`",
            )?;
            let mut copy = Output::new(output);
            ctx.copy(bytemuck::cast_slice(input), copy.bytes()).await?;
            copy.commit()?;
            allreduce(ctx, output, &op).await
        }))
    }

    /// The reduction of one `value` from each rank.
    ///
    /// ```
    /// use allhands::op::Prod;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// assert_eq!(world.allreduce_one(2, Prod).await?, 8);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn allreduce_one<'a, T: Element, O: Op<T> + 'a>(
        &self,
        value: T,
        op: O,
    ) -> Collective<'a, T> {
        let mut data = [value];
        let call = self.begin(reduction_signature(CallKind::Allreduce, &data, &op));
        Collective::new(
            call.run(async move |ctx| allreduce(ctx, &mut data, &op).await.map(|()| data[0])),
        )
    }

    /// Replaces each element of `root`'s `data` with its reduction over all ranks. The other ranks'
    /// data stays as it is.
    ///
    /// ```
    /// use allhands::op::Max;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let mut data = [world.rank()];
    /// world.reduce(&mut data, Max, 0).await?;
    /// assert_eq!(data[0], [2, 1, 2][world.rank()]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// `root` is out of range, and those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn reduce<'a, T: Element, O: Op<T> + 'a>(
        &self,
        data: &'a mut [T],
        op: O,
        root: usize,
    ) -> Collective<'a> {
        let call = self.begin(reduction_signature(CallKind::Reduce, data, &op).root(root));
        Collective::new(call.run(async move |ctx| {
            ctx.check_rank("root", root)?;
            let (mut data, reducer) = (Output::new(data), op.reducer());
            ctx.run(Call::Reduce(Reduce { data: data.bytes(), reducer, root })).await?;
            if ctx.rank() != root {
                return Ok(());
            }
            ctx.finish(reducer, data.bytes(), ctx.size()).await?;
            data.commit()
        }))
    }
}

#[inline]
pub(crate) fn reduction_signature<T: Element>(
    kind: CallKind,
    data: &[T],
    op: &impl Op<T>,
) -> Signature {
    Signature::new(kind).of::<T>().count(data.len()).operator(op.name())
}

#[inline(always)]
pub(crate) fn allreduce<T: Element>(
    ctx: Context<'_>,
    data: &mut [T],
    op: &impl Op<T>,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let mut data = Output::new(data);
        ctx.run(Call::Allreduce(Allreduce { data: data.bytes(), reducer: op.reducer() })).await?;
        if op.reducer().needs_finish() {
            ctx.finish(op.reducer(), data.bytes(), ctx.size()).await?;
        }
        data.commit()
    }
}
