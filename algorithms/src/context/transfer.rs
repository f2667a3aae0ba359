//! The primitives that move bytes.
//!
//! They are plain futures that are built in place. An `async fn` at this depth would copy its
//! arguments once more, and a small call would feel it.

use std::pin::Pin;
use std::task::{self, Poll, Waker};

use allhands_transports::{
    Branch, Fault, Operation, Progress, Rank, Receiving, Sending, Sink, Visit, bulk,
};
use bytemuck::{NoUninit, Pod};
use futures::future::Either;

use super::{Context, both};
use crate::Result;

/// As `poll_fn`, but polled in the algorithm's own frame.
struct Inline<F>(F);

#[inline(always)]
fn inline<T, F: FnMut(&Waker) -> Poll<T>>(poll: F) -> Inline<F> {
    Inline(poll)
}

/// The closure is never pinned.
impl<F> Unpin for Inline<F> {}

impl<T, F: FnMut(&Waker) -> Poll<T>> Future for Inline<F> {
    type Output = T;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<T> {
        self.get_mut().0(cx.waker())
    }
}

/// One end of a message, which tells the endpoint if it is dropped unfinished.
struct Transfer<'a, T: AsMut<Progress>> {
    ctx: Context<'a>,
    peer: usize,
    /// Only a message that cannot move at once needs this, so the future stays a few words long.
    end: Option<Box<T>>,
}

impl<'a, T: AsMut<Progress>> Transfer<'a, T> {
    #[inline(always)]
    fn new(ctx: Context<'a>, peer: usize) -> Self {
        Self { ctx, peer, end: None }
    }

    /// The peer's rank in the job and the step, if the transfer has yet to begin and can.
    #[inline(always)]
    fn fresh_route(&self) -> Option<(Rank, u16)> {
        let peer = self.ctx.team().members().get(self.peer).filter(|_| self.end.is_none())?;
        Some((peer, self.ctx.step as u16))
    }

    #[inline(never)]
    fn poll(
        &mut self,
        waker: &Waker,
        begin: impl FnOnce(Rank, u16) -> T,
        poll: impl FnOnce(Operation<'_>, &mut T, Branch<'_>) -> Poll<Result<(), Box<Fault>>>,
    ) -> Poll<Result<()>> {
        let state = self.ctx.state;
        if let Some((peer, step)) = self.fresh_route() {
            self.end = Some(Box::new(begin(peer, step)));
        }
        let Some(end) = &mut self.end else {
            return Poll::Ready(self.ctx.check_rank("peer", self.peer));
        };
        poll(state.operation, end, state.branch(waker)).map_err(|fault| state.error(*fault))
    }
}

impl Transfer<'_, Sending> {
    #[inline(always)]
    fn poll_send(
        &mut self,
        waker: &Waker,
        data: &[u8],
        begin: impl FnOnce(Rank, u16) -> Sending,
    ) -> Poll<Result<()>> {
        if let Some((peer, step)) = self.fresh_route() {
            match self.ctx.state.operation.send_at_once(peer, step, data) {
                Ok(()) => return Poll::Ready(Ok(())),
                Err(begun) => self.end = begun,
            }
        }
        self.poll(waker, begin, |operation, end, branch| operation.poll_send(end, data, branch))
    }

    #[inline(always)]
    fn poll_ask(
        &mut self,
        waker: &Waker,
        data: &mut [u8],
        begin: impl FnOnce(Rank, u16) -> Sending,
    ) -> Poll<Result<()>> {
        self.poll(waker, begin, |operation, end, branch| operation.poll_ask(end, data, branch))
    }
}

impl Transfer<'_, Receiving> {
    #[inline(always)]
    fn receive_at_once(&self, length: usize, visit: Visit<'_>) -> bool {
        let Some((peer, step)) = self.fresh_route() else { return false };
        self.ctx.state.operation.receive_at_once(peer, step, length, visit)
    }

    #[inline(always)]
    fn poll_receive(&mut self, waker: &Waker, length: usize, sink: Sink<'_>) -> Poll<Result<()>> {
        if !sink.answers && sink.up_to >= length && self.receive_at_once(length, sink.visit) {
            return Poll::Ready(Ok(()));
        }
        if let Some((peer, step)) = self.fresh_route().filter(|_| sink.answers && length > 0) {
            match self.ctx.state.operation.answer_at_once(peer, step, length, sink.visit) {
                Ok(()) => return Poll::Ready(Ok(())),
                Err(begun) => self.end = begun,
            }
        }
        let begin = move |peer, step| Receiving::new(peer, step, length);
        self.poll(waker, begin, move |operation, end, branch| {
            operation.poll_receive(end, sink, branch)
        })
    }
}

impl<T: AsMut<Progress>> Drop for Transfer<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[allow(clippy::boxed_local, reason = "freeing the box is part of the cold work")]
        fn abandon(operation: Operation<'_>, mut end: Box<impl AsMut<Progress>>) {
            operation.abandon((*end).as_mut());
        }
        if let Some(end) = self.end.take() {
            abandon(self.ctx.state.operation, end);
        }
    }
}

/// Each primitive fails with `InvalidArgument` if its peer is out of range, with `Mismatch` if the
/// two ends give different lengths, and with the cause if its peer will not do its part.
impl Context<'_> {
    /// Sends `data` to `peer`. This may wait for the matching receive, so two ranks that send to
    /// each other must join their sends with their receives.
    #[inline(always)]
    pub fn send<T: NoUninit>(self, peer: usize, data: &[T]) -> impl Future<Output = Result<()>> {
        let (mut sending, data) = (Transfer::new(self, peer), bytemuck::cast_slice(data));
        inline(
            #[inline(always)]
            move |waker| sending.poll_send(waker, data, Sending::new),
        )
    }

    /// As [`send`](Self::send), for a call that also waits for as long a message from `peer`. That
    /// bounds how far it can run ahead, so a tiny message needs no credit.
    #[inline(always)]
    pub(crate) fn send_for_reply(
        self,
        peer: usize,
        data: &[u8],
    ) -> impl Future<Output = Result<()>> {
        let mut sending = Transfer::new(self, peer);
        inline(
            #[inline(always)]
            move |waker| sending.poll_send(waker, data, Sending::swap),
        )
    }

    /// Receives from `peer` a message that is exactly as long as `data`.
    #[inline(always)]
    pub fn recv<T: Pod>(self, peer: usize, data: &mut [T]) -> impl Future<Output = Result<()>> {
        let data: &mut [u8] = bytemuck::cast_slice_mut(data);
        let mut receiving = Transfer::new(self, peer);
        inline(
            #[inline(always)]
            move |waker| {
                let length = data.len();
                if receiving.receive_at_once(length, &mut |_, whole| bulk::copy(data, whole)) {
                    return Poll::Ready(Ok(()));
                }
                let begin = move |peer, step| Receiving::new(peer, step, length);
                receiving.poll(waker, begin, |operation, end, branch| {
                    operation.poll_receive_into(end, data, branch)
                })
            },
        )
    }

    /// The length in bytes of the next message from `peer`, which is left for a receive.
    #[inline(always)]
    pub fn probe(self, peer: usize) -> impl Future<Output = Result<usize>> {
        self.probe_with(peer, |length| length)
    }

    /// As [`probe`](Self::probe), but the length goes to `note`. That suits a [`join`](crate::join).
    #[inline(always)]
    pub fn probe_with<T>(
        self,
        peer: usize,
        mut note: impl FnMut(usize) -> T,
    ) -> impl Future<Output = Result<T>> {
        let mut probe = Transfer::new(self, peer);
        inline(
            #[inline(always)]
            move |waker| {
                if let Some((peer, step)) = probe.fresh_route()
                    && let Some(length) = self.state.operation.probe_at_once(peer, step)
                {
                    return Poll::Ready(Ok(note(length)));
                }
                let begin = |peer, step| Receiving::new(peer, step, 0);
                probe
                    .poll(waker, begin, |operation, end, branch| operation.poll_probe(end, branch))
                    .map_ok(|()| note(probe.end.as_ref().map_or(0, |end| end.length())))
            },
        )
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
        let (mut sending, mut receiving) = (Transfer::new(self, peer), Transfer::new(self, peer));
        let (mut sent, mut received) = (false, false);
        inline(
            #[inline(always)]
            move |waker| {
                sent = sent || sending.poll_send(waker, data, Sending::swap)?.is_ready();
                let length = data.len();
                let up_to = sending.end.as_ref().map_or(length, |end| end.sent());
                let visit = &mut |at, piece: &mut [u8]| merge(data, at, piece);
                let sink = Sink { visit, up_to, answers: false };
                received = received || receiving.poll_receive(waker, length, sink)?.is_ready();
                if sent && received { Poll::Ready(Ok(())) } else { Poll::Pending }
            },
        )
    }

    /// Sends `data` to `peer`, and overwrites it with what the peer's [`answer`](Self::answer) makes
    /// of it. Through shared memory the answer comes back in the very bytes that went out.
    #[inline]
    pub fn ask(self, peer: usize, data: &mut [u8]) -> impl Future<Output = Result<()>> {
        let mut sending = Transfer::new(self, peer);
        inline(
            #[inline(always)]
            move |waker| sending.poll_ask(waker, data, Sending::new),
        )
    }

    /// Runs an [`ask`](Self::ask) and the `answer` to another rank's. The question may leave now.
    #[inline(always)]
    pub(super) fn ask_beside(
        self,
        peer: usize,
        data: &mut [u8],
        answer: impl Future<Output = Result<()>>,
    ) -> impl Future<Output = Result<()>> {
        let mut sending = Transfer::new(self, peer);
        let (operation, length) = (self.state.operation, data.len());
        let route = sending.fresh_route().filter(|_| length > 0);
        let mut asked = route.filter(|&(peer, step)| {
            operation.send_at_once(peer, step, data).map_err(|begun| sending.end = begun).is_ok()
        });
        let has_left = asked.is_some();
        let ask = inline(
            #[inline(always)]
            move |waker| {
                let Some((peer, step)) = asked.take() else {
                    return sending.poll_ask(waker, data, Sending::new);
                };
                if operation.hear_at_once(peer, step, data) {
                    return Poll::Ready(Ok(()));
                }
                sending.poll_ask(waker, data, |peer, step| Sending::asked(peer, step, length))
            },
        );
        // Each rank asks before it answers, and answers before it waits to hear.
        if has_left { Either::Left(both(answer, ask)) } else { Either::Right(both(ask, answer)) }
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
        let mut receiving = Transfer::new(self, peer);
        inline(
            #[inline(always)]
            move |waker| {
                receiving.poll_receive(
                    waker,
                    length,
                    Sink { visit: &mut visit, up_to: length, answers },
                )
            },
        )
    }
}
