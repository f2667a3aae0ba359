//! Running many primitives at once.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::Result;

/// The most futures that one [`join`] has under way.
pub const JOIN_WINDOW: usize = 16;

/// Runs `futures` to their ends or to the first error. They begin in order, up to 16 at a time.
/// Sends and receives are `Unpin`, and `Box::pin` makes any other future so.
///
/// A send may wait for its receive, so all ranks must list their transfers in an order that they
/// share, such as by distance. The earliest unfinished one has then begun at both of its ends.
#[inline(always)]
pub fn join<F: Future<Output = Result<()>> + Unpin + Send>(
    futures: impl IntoIterator<Item = F, IntoIter: Send>,
) -> impl Future<Output = Result<()>> + Unpin + Send {
    Join { unbegun: futures.into_iter().fuse(), waiting: Vec::new() }
}

/// The future of [`join`]. It keeps only those that do not finish at their first poll.
struct Join<I, F> {
    unbegun: I,
    waiting: Vec<F>,
}

impl<I, F> Unpin for Join<I, F> {}

impl<I, F> Future for Join<I, F>
where
    I: Iterator<Item = F>,
    F: Future<Output = Result<()>> + Unpin,
{
    type Output = Result<()>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { unbegun, waiting } = self.get_mut();
        if !waiting.is_empty() {
            advance(waiting, cx)?;
        }
        while waiting.len() < JOIN_WINDOW
            && let Some(mut future) = unbegun.next()
        {
            if Pin::new(&mut future).poll(cx)?.is_pending() {
                waiting.push(future);
            }
        }
        if waiting.is_empty() { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

/// Polls each of `futures`, and removes those that are done.
#[inline(never)]
fn advance<F>(futures: &mut Vec<F>, cx: &mut Context<'_>) -> Result<()>
where
    F: Future<Output = Result<()>> + Unpin,
{
    let mut at = 0;
    while let Some(future) = futures.get_mut(at) {
        match Pin::new(future).poll(cx)? {
            Poll::Ready(()) => drop(futures.remove(at)),
            Poll::Pending => at += 1,
        }
    }
    Ok(())
}
