//! Copying within a rank, beside its transfers.

use std::future::poll_fn;
use std::task::Poll;

use super::Context;
use crate::Result;

/// How much one poll copies.
const PIECE: usize = 64 << 10;

impl Context<'_> {
    /// Copies `from` into `to` a piece at a time, so that the transfers which are joined with this
    /// keep moving.
    ///
    /// # Panics
    /// If the two differ in length.
    #[inline]
    pub fn copy(self, mut from: &[u8], mut to: &mut [u8]) -> impl Future<Output = Result<()>> {
        poll_fn(move |cx| {
            if from.len() <= PIECE {
                to.copy_from_slice(from);
                return Poll::Ready(Ok(()));
            }
            let (piece, rest) = std::mem::take(&mut to).split_at_mut(PIECE);
            piece.copy_from_slice(&from[..PIECE]);
            (from, to) = (&from[PIECE..], rest);
            self.state.stir();
            self.state.branch(cx.waker()).inspect(|waker| waker.wake_by_ref());
            Poll::Pending
        })
    }
}
