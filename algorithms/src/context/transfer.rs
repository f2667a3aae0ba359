//! The primitives that move bytes.
//!
//! They are plain futures that are built in place. An `async fn` at this depth would copy its
//! arguments once more, and a small call would feel it.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use allhands_transports::{Branch, Fault, Operation, Progress, Receiving, Sending, Sink};
use bytemuck::{NoUninit, Pod};

use super::{CallState, Context, both};
use crate::Result;

/// One end of a message, which tells the endpoint if it is dropped unfinished.
struct Transfer<'a, T: AsMut<Progress>> {
    state: &'a CallState<'a>,
    peer: usize,
    end: T,
}

impl<'a, T: AsMut<Progress>> Transfer<'a, T> {
    /// `end` is given the peer's rank in the job. One that has none fails when it is polled.
    #[inline(always)]
    fn new(ctx: Context<'a>, peer: usize, end: impl FnOnce(usize) -> T) -> Self {
        let in_job = ctx.team().members().get(peer).unwrap_or(usize::MAX);
        Self { state: ctx.state, peer, end: end(in_job) }
    }

    #[inline(always)]
    fn is_fresh(&mut self) -> bool {
        !self.end.as_mut().is_under_way()
    }

    #[inline(never)]
    fn poll(
        &mut self,
        waker: &Waker,
        poll: impl FnOnce(Operation<'_>, &mut T, Branch<'_>) -> Poll<Result<(), Box<Fault>>>,
    ) -> Poll<Result<()>> {
        let state = self.state;
        state.context().check_rank("peer", self.peer)?;
        poll(state.operation, &mut self.end, state.branch(waker))
            .map_err(|fault| state.error(*fault))
    }
}

impl Transfer<'_, Sending> {
    #[inline(always)]
    fn poll_send(&mut self, waker: &Waker, data: &[u8]) -> Poll<Result<()>> {
        if self.is_fresh() && self.state.operation.send_at_once(&mut self.end, data) {
            return Poll::Ready(Ok(()));
        }
        self.poll(waker, |operation, end, branch| operation.poll_send(end, data, branch))
    }
}

impl Transfer<'_, Receiving> {
    #[inline(always)]
    fn poll_receive(&mut self, waker: &Waker, sink: Sink<'_>) -> Poll<Result<()>> {
        let is_plain = self.is_fresh() && !sink.answers && sink.up_to >= self.end.length();
        if is_plain && self.state.operation.receive_at_once(&self.end, sink.visit) {
            return Poll::Ready(Ok(()));
        }
        self.poll(waker, |operation, end, branch| operation.poll_receive(end, sink, branch))
    }
}

impl<T: AsMut<Progress>> Drop for Transfer<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_fresh() {
            self.state.operation.abandon(self.end.as_mut());
        }
    }
}

/// Each primitive fails with `InvalidArgument` if its peer is out of range, with `Mismatch` if the
/// two ends give different lengths, and with the cause if its peer will not do its part.
impl<'a> Context<'a> {
    #[inline(always)]
    fn sending(self, peer: usize) -> Transfer<'a, Sending> {
        Transfer::new(self, peer, |peer| Sending::new(peer, self.step as u16))
    }

    #[inline(always)]
    fn receiving(self, peer: usize, length: usize) -> Transfer<'a, Receiving> {
        Transfer::new(self, peer, |peer| Receiving::new(peer, self.step as u16, length))
    }

    /// Sends `data` to `peer`. This may wait for the matching receive, so two ranks that send to
    /// each other must join their sends with their receives.
    #[inline(always)]
    pub fn send<T: NoUninit>(self, peer: usize, data: &[T]) -> impl Future<Output = Result<()>> {
        let (mut sending, data) = (self.sending(peer), bytemuck::cast_slice(data));
        poll_fn(move |cx| sending.poll_send(cx.waker(), data))
    }

    /// As [`send`](Self::send), for a call that also waits for as long a message from `peer`. That
    /// bounds how far it can run ahead, so a tiny message needs no credit.
    #[inline(always)]
    pub(crate) fn send_for_reply(
        self,
        peer: usize,
        data: &[u8],
    ) -> impl Future<Output = Result<()>> {
        let mut sending = self.sending(peer);
        sending.end.mark_as_swap();
        poll_fn(move |cx| sending.poll_send(cx.waker(), data))
    }

    /// Receives from `peer` a message that is exactly as long as `data`.
    #[inline(always)]
    pub fn recv<T: Pod>(self, peer: usize, data: &mut [T]) -> impl Future<Output = Result<()>> {
        let data: &mut [u8] = bytemuck::cast_slice_mut(data);
        let (mut receiving, up_to) = (self.receiving(peer, data.len()), data.len());
        receiving.end.land_in(data);
        poll_fn(move |cx| {
            let visit =
                &mut |at, piece: &mut [u8]| data[at..][..piece.len()].copy_from_slice(piece);
            receiving.poll_receive(cx.waker(), Sink { visit, up_to, answers: false })
        })
    }

    /// The length in bytes of the next message from `peer`, which is left for a receive.
    #[inline]
    pub fn probe(self, peer: usize) -> impl Future<Output = Result<usize>> {
        let mut probe = self.receiving(peer, 0);
        poll_fn(move |cx| {
            probe
                .poll(cx.waker(), |operation, end, branch| operation.poll_probe(end, branch))
                .map_ok(|()| probe.end.length())
        })
    }

    /// Receives `length` bytes from `peer` and lends them to `visit`, straight from the link, as
    /// pieces in order with their offsets. Pieces are cut at multiples of 64 bytes.
    #[inline(always)]
    pub fn recv_with(
        self,
        peer: usize,
        length: usize,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> impl Future<Output = Result<()>> {
        self.lend(peer, length, false, move |at, piece| visit(at, piece))
    }

    /// Sends `outgoing` to `to` while receiving `incoming` from `from`.
    #[inline(always)]
    pub fn sendrecv<T: Pod>(
        self,
        to: usize,
        outgoing: &[T],
        from: usize,
        incoming: &mut [T],
    ) -> impl Future<Output = Result<()>> {
        both(self.send(to, outgoing), self.recv(from, incoming))
    }

    /// Sends `data` to `peer` while receiving as many bytes from it. `merge` is given each piece of
    /// `data`, once that has been sent, beside the same piece of the peer's.
    #[inline(always)]
    pub fn exchange(
        self,
        peer: usize,
        data: &mut [u8],
        mut merge: impl FnMut(&mut [u8], &[u8]),
    ) -> impl Future<Output = Result<()>> {
        self.exchange_at(peer, data, move |data, at, piece| {
            merge(&mut data[at..][..piece.len()], piece)
        })
    }

    /// As `exchange`, but `merge` is given all of `data` and the piece's offset.
    #[inline(always)]
    pub(super) fn exchange_at(
        self,
        peer: usize,
        data: &mut [u8],
        mut merge: impl FnMut(&mut [u8], usize, &[u8]),
    ) -> impl Future<Output = Result<()>> {
        let (mut sending, mut receiving) = (self.sending(peer), self.receiving(peer, data.len()));
        sending.end.mark_as_swap();
        let (mut sent, mut received) = (false, false);
        poll_fn(move |cx| {
            sent = sent || sending.poll_send(cx.waker(), data)?.is_ready();
            let visit = &mut |at, piece: &mut [u8]| merge(data, at, piece);
            let sink = Sink { visit, up_to: sending.end.sent(), answers: false };
            received = received || receiving.poll_receive(cx.waker(), sink)?.is_ready();
            if sent && received { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
    }

    /// Sends `data` to `peer`, and overwrites it with what the peer's [`answer`](Self::answer) makes
    /// of it. Through shared memory the answer comes back in the very bytes that went out.
    #[inline]
    pub fn ask(self, peer: usize, data: &mut [u8]) -> impl Future<Output = Result<()>> {
        let mut sending = self.sending(peer);
        poll_fn(move |cx| {
            sending.poll(cx.waker(), |operation, end, branch| operation.poll_ask(end, data, branch))
        })
    }

    /// Serves an [`ask`](Self::ask) of `length` bytes: as [`recv_with`](Self::recv_with), but each
    /// piece goes back to `peer` as `visit` leaves it.
    #[inline]
    pub fn answer(
        self,
        peer: usize,
        length: usize,
        visit: impl FnMut(usize, &mut [u8]),
    ) -> impl Future<Output = Result<()>> {
        self.lend(peer, length, true, visit)
    }

    #[inline(always)]
    fn lend(
        self,
        peer: usize,
        length: usize,
        answers: bool,
        mut visit: impl FnMut(usize, &mut [u8]),
    ) -> impl Future<Output = Result<()>> {
        let mut receiving = self.receiving(peer, length);
        poll_fn(move |cx| {
            receiving.poll_receive(cx.waker(), Sink { visit: &mut visit, up_to: length, answers })
        })
    }
}
