//! The primitives whose message comes back as its receiver leaves it.

use std::task::Poll;

use allhands_transports::Sending;
use futures::future::Either;

use super::transfer::{Transfer, inline};
use super::{Context, both};
use crate::Result;

/// These fail as [`send`](Self::send) and [`recv`](Self::recv) do.
impl Context<'_> {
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
}
