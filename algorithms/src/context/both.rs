//! Running two primitives at once.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;

use crate::Result;

/// Runs two futures to their ends or to the first error, as a lighter `try_join!`.
#[inline(always)]
pub fn both<A, B>(first: A, second: B) -> impl Future<Output = Result<()>>
where
    A: Future<Output = Result<()>>,
    B: Future<Output = Result<()>>,
{
    Both { first, second, done: (false, false) }
}

#[pin_project]
struct Both<A, B> {
    #[pin]
    first: A,
    #[pin]
    second: B,
    done: (bool, bool),
}

impl<A, B> Future for Both<A, B>
where
    A: Future<Output = Result<()>>,
    B: Future<Output = Result<()>>,
{
    type Output = Result<()>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let mut this = self.project();
        loop {
            this.done.0 = this.done.0 || this.first.as_mut().poll(cx)?.is_ready();
            if this.done.1 {
                return if this.done.0 { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
            // What the first waits for has often come by the time that the second is done.
            ready!(this.second.as_mut().poll(cx))?;
            this.done.1 = true;
        }
    }
}
