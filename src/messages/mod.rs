//! Point-to-point messages, which match by peer and tag and have no place in the order of calls.

mod errand;
mod receive;
mod send;

use allhands_algorithms::both;
use futures::FutureExt;
use futures::future::OptionFuture;

use crate::{Collective, Communicator, Element, Result};

impl Communicator {
    /// Sends `data` to `peer`, for its [`recv`](Self::recv) or [`recv_any`](Self::recv_any) with the
    /// same `tag`. Messages to one peer with one tag arrive in the order of the calls.
    ///
    /// A small message is done once it is on its way. A large one, or any to a peer that is far
    /// behind, waits until it has been received, so ranks that send to each other use
    /// [`sendrecv`](Self::sendrecv). A message to oneself is copied, and never waits.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(2, |world| async move {
    /// const PRIMES: u64 = 0;
    /// if world.rank() == 0 {
    ///     world.send(&[2, 3, 5], 1, PRIMES).await?;
    /// } else {
    ///     let mut primes = [0; 3];
    ///     world.recv(&mut primes, 0, PRIMES).await?;
    ///     assert_eq!(primes, [2, 3, 5]);
    /// }
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// `peer` is out of range, is lost or has dropped its handle, or time ran out.
    ///
    /// # Cancel safety
    /// If the future is dropped or fails, the peer gets the whole message or none of it.
    pub fn send<'a, T: Element>(&self, data: &'a [T], peer: usize, tag: u64) -> Collective<'a> {
        Collective::new(self.start_send(data, peer, tag))
    }

    /// Fills `data` with the next message from `peer` with this `tag`. Receives are served in the
    /// order of the calls, so several are joined or awaited in that order. See [`send`](Self::send)
    /// for an example.
    ///
    /// # Errors
    /// - [`Mismatch`](crate::Error::Mismatch): the message has another type or length. It is left for
    ///   the next receive, and the communicator needs no `agree`.
    /// - `peer` is out of range, or time ran out.
    /// - `peer` is lost or has dropped its handle, and all that it sent has been received.
    ///
    /// # Cancel safety
    /// If the future is dropped or fails, the message is left for the next receive, and `data` holds
    /// valid but unspecified values.
    pub fn recv<'a, T: Element>(&self, data: &'a mut [T], peer: usize, tag: u64) -> Collective<'a> {
        Collective::new(self.start_recv(data, peer, tag))
    }

    /// The next message with this `tag` from any rank, and that rank. Senders take turns. The wait
    /// for a message draws no warning, and ends only at the handle's own deadline, if it has one.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// world.send(&vec![7_u8; world.rank()], 0, 0).await?;
    /// if world.rank() == 0 {
    ///     for _ in 0..world.size() {
    ///         let (sender, sevens) = world.recv_any::<u8>(0).await?;
    ///         assert_eq!(sevens, vec![7; sender]);
    ///     }
    /// }
    /// # world.barrier().await }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// - [`PeerLost`](crate::Error::PeerLost): every other rank is lost, and no message is left.
    /// - [`Mismatch`](crate::Error::Mismatch): the message has another type.
    /// - [`InvalidArgument`](crate::Error::InvalidArgument): the message is beyond the
    ///   [limit](crate::Parts::MAX_BYTES), or this rank cannot allocate it.
    ///
    /// # Cancel safety
    /// If the future is dropped or fails, the message is left for the next receive, so this can be a
    /// branch of `select!`. A message that was not sent whole then starts again from its first byte.
    pub fn recv_any<T: Element>(&self, tag: u64) -> Collective<'static, (usize, Vec<T>)> {
        Collective::new(self.start_recv_any(tag))
    }

    /// Sends `outgoing` to `to` while receiving `incoming` from `from`, both with this `tag`. A peer
    /// of `None` leaves out that half, as at the edge of a grid.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
    /// let mut theirs = [0];
    /// world.sendrecv(&[world.rank()], next, &mut theirs, previous, 0).await?;
    /// assert_eq!(theirs, [previous]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of [`send`](Self::send) and [`recv`](Self::recv). One half's error cancels the other.
    ///
    /// # Cancel safety
    /// Either half may have finished, so the incoming message may be gone. Where that matters, use
    /// `send` and `recv`.
    pub fn sendrecv<'a, T: Element>(
        &self,
        outgoing: &'a [T],
        to: impl Into<Option<usize>>,
        incoming: &'a mut [T],
        from: impl Into<Option<usize>>,
        tag: u64,
    ) -> Collective<'a> {
        let send = to.into().map(|to| self.start_send(outgoing, to, tag));
        let recv = from.into().map(|from| self.start_recv(incoming, from, tag));
        Collective::new(both(if_any(send), if_any(recv)))
    }
}

#[inline]
fn if_any(half: Option<impl Future<Output = Result<()>>>) -> impl Future<Output = Result<()>> {
    OptionFuture::from(half).map(|outcome| outcome.unwrap_or(Ok(())))
}
