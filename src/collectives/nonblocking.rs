//! Collectives that own their buffers, and so go on without their caller.

use std::any::{Any, type_name};
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use allhands_algorithms::{CallKind, Signature};
use bytemuck::Pod;

use super::broadcast::{bcast, bcast_signature};
use super::gathering::{allgather, allgather_signature};
use super::reduction::{allreduce, reduction_signature};
use crate::call::Begun;
use crate::op::Op;
use crate::{Buffer, Collective, Communicator, Element, Error, Request, Result};

/// Lets links use `data` in place if it is a [`Buffer`]. A failed request never gives it back.
#[inline]
fn pin_buffer<T: 'static>(call: &Begun, data: &dyn Any) {
    if let Some(buffer) = data.downcast_ref::<Buffer<T>>() {
        call.operation().pin(buffer.region());
    }
}

impl Communicator {
    /// A [`Buffer`] of `count` zeros, which requests move without copying.
    ///
    /// ```
    /// use allhands::op::Sum;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let mut gradients = world.alloc::<f32>(1 << 16)?;
    /// gradients.fill(1.0);
    /// gradients = world.iallreduce(gradients, Sum).await?;
    /// assert_eq!(gradients[0], 3.0);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// [`InvalidArgument`](Error::InvalidArgument) if there is not that much memory, or no descriptor.
    pub fn alloc<T: Pod>(&self, count: usize) -> Result<Buffer<T>> {
        Buffer::zeroed(count).map_err(|error| {
            Error::invalid(format!("alloc: no buffer of {count} x {}: {error}", type_name::<T>()))
        })
    }
}

/// Each of these matches the call of the same name without the `i` on other ranks, and its
/// [`Request`] fails as that call would.
impl Communicator {
    /// Starts a [`barrier`](Self::barrier).
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let request = world.ibarrier();
    /// request.await?;
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    pub fn ibarrier(&self) -> Request<()> {
        Request::start(self, 0, self.barrier())
    }

    /// Starts a [`bcast`](Self::bcast). The request gives `data` back.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// assert_eq!(world.ibcast(vec![world.rank()], 2).await?, [2]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    pub fn ibcast<T: Element, B: AsMut<[T]> + Send + 'static>(
        &self,
        mut data: B,
        root: usize,
    ) -> Request<B> {
        let (call, bytes) =
            (self.begin(bcast_signature(data.as_mut(), root)), size_of_val(data.as_mut()));
        pin_buffer::<T>(&call, &data);
        let body = call.run(async move |ctx| bcast(ctx, data.as_mut(), root).await.map(|()| data));
        Request::start(self, bytes, Collective::new(body))
    }

    /// Starts an [`allreduce`](Self::allreduce). The request gives `data` back.
    ///
    /// ```
    /// use allhands::op::Sum;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let request = world.iallreduce(vec![1.0; 1000], Sum);
    /// // Other work goes here.
    /// assert_eq!(request.await?, [3.0; 1000]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    pub fn iallreduce<T: Element, B: AsMut<[T]> + Send + 'static>(
        &self,
        mut data: B,
        op: impl Op<T> + 'static,
    ) -> Request<B> {
        let call = self.begin(reduction_signature(CallKind::Allreduce, data.as_mut(), &op));
        let bytes = size_of_val(data.as_mut());
        pin_buffer::<T>(&call, &data);
        let body =
            call.run(async move |ctx| allreduce(ctx, data.as_mut(), &op).await.map(|()| data));
        Request::start(self, bytes, Collective::new(body))
    }

    /// Starts an [`allgather`](Self::allgather). The request gives `all` back.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// assert_eq!(world.iallgather([world.rank()], vec![0; 3]).await?, [0, 1, 2]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    pub fn iallgather<T: Element, B: AsMut<[T]> + Send + 'static>(
        &self,
        mine: impl AsRef<[T]> + Send + 'static,
        mut all: B,
    ) -> Request<B> {
        let (call, bytes) =
            (self.begin(allgather_signature(mine.as_ref())), size_of_val(all.as_mut()));
        pin_buffer::<T>(&call, &mine);
        pin_buffer::<T>(&call, &all);
        let body = call
            .run(async move |ctx| allgather(ctx, mine.as_ref(), all.as_mut()).await.map(|()| all));
        Request::start(self, bytes, Collective::new(body))
    }

    /// Runs any number of collectives as one request. This takes one place in the order, and `body`
    /// is given a communicator with an order of its own. The future is first polled here, and
    /// then by the engine or by whoever awaits the request, so it must not block.
    ///
    /// ```
    /// use allhands::op::Sum;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let request = world.spawn(|comm| async move {
    ///     let total = comm.allreduce_one(comm.rank() + 1, Sum).await?;
    ///     comm.allreduce_one(total, Sum).await
    /// });
    /// assert_eq!(request.await?, 18);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    pub fn spawn<T, F>(&self, body: impl FnOnce(Self) -> F) -> Request<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let signature = Signature::new(CallKind::Spawn);
        let place = Begun { ticket: self.scope.begin(signature.pack(), None), signature };
        let runtime = self.engine().runtime().clone();
        let open = |()| Self::open_derived(self.home().clone(), place.child_context(), self.limit);
        let body = self.scope.extra.check_key().and_then(open).map(body);
        let work = async move {
            let mut body = pin!(body?);
            // The place moves no data. It stays open so that a peer's different call is noticed.
            let outcome = poll_fn(|cx| {
                if let Poll::Ready(fault) = place.operation().poll_fault(cx.waker()) {
                    return Poll::Ready(Err(place.state().error(fault)));
                }
                let _runtime = runtime.enter();
                body.as_mut().poll(cx)
            });
            let outcome = outcome.await;
            place.end(outcome.as_ref().err());
            outcome
        };
        Request::start(self, 0, Collective::new(work))
    }
}
