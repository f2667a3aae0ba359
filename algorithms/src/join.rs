//! Running many primitives at once.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project::pin_project;

use crate::Result;

/// The most futures that one [`join`] has under way.
const WINDOW: usize = 16;

/// Runs `futures` to their ends or to the first error. They begin in order, up to 16 at a time.
///
/// A send may wait for its receive, so all ranks must list their transfers in an order that they
/// share, such as by distance. The earliest unfinished one has then begun at both of its ends.
#[inline]
pub fn join<F: Future<Output = Result<()>> + Send>(
    futures: impl IntoIterator<Item = F, IntoIter: Send>,
) -> impl Future<Output = Result<()>> + Send {
    Join { unbegun: Some(futures.into_iter()), first: None, second: None, others: Vec::new() }
}

/// The future of [`join`]. It allocates only while more than two futures wait.
#[pin_project]
struct Join<I, F> {
    /// `None` once all have begun.
    unbegun: Option<I>,
    #[pin]
    first: Option<F>,
    #[pin]
    second: Option<F>,
    others: Vec<Pin<Box<F>>>,
}

impl<I, F> Future for Join<I, F>
where
    I: Iterator<Item = F>,
    F: Future<Output = Result<()>>,
{
    type Output = Result<()>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let mut this = self.project();
        advance(this.first.as_mut(), cx)?;
        advance(this.second.as_mut(), cx)?;
        let mut at = 0;
        while let Some(future) = this.others.get_mut(at) {
            match future.as_mut().poll(cx)? {
                Poll::Ready(()) => drop(this.others.remove(at)),
                Poll::Pending => at += 1,
            }
        }
        while let Some(unbegun) = this.unbegun {
            let mut slots = [this.first.as_mut(), this.second.as_mut()].into_iter();
            let free = slots.find(|slot| slot.is_none());
            if free.is_none() && this.others.len() + 2 == WINDOW {
                break;
            }
            match (unbegun.next(), free) {
                (None, _) => *this.unbegun = None,
                (Some(future), Some(mut slot)) => {
                    slot.set(Some(future));
                    advance(slot, cx)?;
                }
                (Some(future), None) => {
                    let mut future = Box::pin(future);
                    if future.as_mut().poll(cx)?.is_pending() {
                        this.others.push(future);
                    }
                }
            }
        }
        let is_done = this.first.is_none() && this.second.is_none() && this.others.is_empty();
        if is_done { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

/// Polls the future in `slot`, if any, and empties the slot when it is done.
#[inline]
fn advance<F>(mut slot: Pin<&mut Option<F>>, cx: &mut Context<'_>) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    if let Some(future) = slot.as_mut().as_pin_mut()
        && let Poll::Ready(outcome) = future.poll(cx)
    {
        slot.set(None);
        return outcome;
    }
    Ok(())
}
