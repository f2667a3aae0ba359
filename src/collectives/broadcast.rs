//! Broadcasts.

use allhands_algorithms::{Bcast, Call, CallKind, Context, Signature};

use super::{Announcement, Arrivals, Output};
use crate::{Collective, Communicator, Element, Result};

impl Communicator {
    /// Overwrites every rank's `data` with `root`'s.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let mut data = [world.rank(); 2];
    /// world.bcast(&mut data, 1).await?;
    /// assert_eq!(data, [1, 1]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// `root` is out of range, and those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn bcast<'a, T: Element>(&self, data: &'a mut [T], root: usize) -> Collective<'a> {
        let call = self.begin(bcast_signature(data, root));
        Collective::new(call.run(async move |ctx| bcast(ctx, data, root).await))
    }

    /// As [`bcast`](Self::bcast), but only `root` knows the length. Other ranks' vectors are
    /// resized, and one that is long enough already keeps its memory.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let mut data = vec![7; world.rank()];
    /// world.bcastv(&mut data, 2).await?;
    /// assert_eq!(data, [7, 7]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// `root` is out of range, its data is [too large](crate::Parts::MAX_BYTES), and those of
    /// [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn bcastv<'a, T: Element>(&self, data: &'a mut Vec<T>, root: usize) -> Collective<'a> {
        let call = self.begin(Signature::new(CallKind::Bcastv).of::<T>().root(root));
        Collective::new(call.run(async move |ctx| bcastv(ctx, data, root).await))
    }
}

#[inline]
pub(crate) fn bcast_signature<T>(data: &[T], root: usize) -> Signature {
    Signature::new(CallKind::Bcast).of::<T>().count(data.len()).root(root)
}

#[inline(always)]
pub(crate) fn bcast<T: Element>(
    ctx: Context<'_>,
    data: &mut [T],
    root: usize,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        ctx.check_rank("root", root)?;
        let mut data = Output::new(data);
        ctx.run(Call::Bcast(Bcast { data: data.bytes(), root })).await?;
        data.commit()
    }
}

async fn bcastv<T: Element>(ctx: Context<'_>, data: &mut Vec<T>, root: usize) -> Result<()> {
    let mut announced = [Announcement::of(data)];
    bcast(ctx, &mut announced, root).await?;
    if ctx.rank() == root {
        let was_enclosed = Announcement::has_room_for::<T>(data.len());
        return if was_enclosed { Ok(()) } else { bcast(ctx, data, root).await };
    }
    let mut arrivals = Arrivals::new(CallKind::Bcastv, announced[0].count(), data)?;
    if !Announcement::unpack::<T>(&announced, arrivals.bytes()) {
        ctx.run(Call::Bcast(Bcast { data: arrivals.bytes(), root })).await?;
    }
    arrivals.commit()
}
