//! A boxed future whose memory stays with the thread, for the next future of its size.
//!
//! A call needs two boxes, and the allocator would take an eighth of a small call's time for them.

use std::alloc::{Layout, dealloc};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use futures::future::BoxFuture;

use crate::Result;

/// Only blocks of this alignment are kept, so their sizes are multiples of it.
const ALIGN: usize = align_of::<usize>();
const SIZES: usize = 256;

/// At most one block from the global allocator for each size, at the index `size / ALIGN`.
struct Spares([Cell<Option<NonNull<u8>>>; SIZES]);

thread_local! {
    static SPARES: Spares = const { Spares([const { Cell::new(None) }; SIZES]) };
}

/// Puts `block` in the place for `layout` and returns what was there, or `block` if there is no place.
#[inline(always)]
fn swap_spare(layout: Layout, block: Option<NonNull<u8>>) -> Option<NonNull<u8>> {
    let at = layout.size() / ALIGN;
    if layout.align() != ALIGN || !(1..SIZES).contains(&at) {
        return block;
    }
    SPARES.try_with(|spares| spares.0[at].replace(block)).unwrap_or(block)
}

impl Drop for Spares {
    fn drop(&mut self) {
        for (at, spare) in self.0.iter().enumerate() {
            let Some(block) = spare.take() else { continue };
            // SAFETY: the index gives the layout that the block was allocated with.
            unsafe { dealloc(block.as_ptr(), Layout::from_size_align_unchecked(at * ALIGN, ALIGN)) }
        }
    }
}

/// A future of any type, as a `BoxFuture` is.
#[must_use = "futures do nothing unless they are polled"]
pub struct Recycled<'a, T = ()>(NonNull<dyn Future<Output = Result<T>> + Send + 'a>);

// SAFETY: it owns its future, which is `Send`.
unsafe impl<T> Send for Recycled<'_, T> {}

impl<'a, T> Recycled<'a, T> {
    /// Finds the memory first, so that `make` writes the future's few live fields straight into it.
    /// Copying its whole state would cost a small call a fifth of its time.
    #[inline(always)]
    pub fn new<F: Future<Output = Result<T>> + Send + 'a>(make: impl FnOnce() -> F) -> Self {
        let place = match swap_spare(Layout::new::<F>(), None) {
            // SAFETY: the block is nobody's, and was allocated as a box of this layout would be.
            Some(block) => unsafe { Box::from_raw(block.cast::<MaybeUninit<F>>().as_ptr()) },
            None => Box::new_uninit(),
        };
        Self(NonNull::from(Box::leak(Box::write(place, make()))))
    }
}

impl<'a, T> From<BoxFuture<'a, Result<T>>> for Recycled<'a, T> {
    fn from(future: BoxFuture<'a, Result<T>>) -> Self {
        // SAFETY: the future is never moved, and is dropped before its memory is used again.
        Self(NonNull::from(Box::leak(unsafe { Pin::into_inner_unchecked(future) })))
    }
}

impl<T> Future for Recycled<'_, T> {
    type Output = Result<T>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        // SAFETY: the future is this value's alone, and never moves.
        unsafe { Pin::new_unchecked(self.0.as_mut()) }.poll(cx)
    }
}

impl<T> Drop for Recycled<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the future came from a box and is not used again. What `swap_spare` returns was
        // allocated with the same layout, unless that has no size.
        unsafe {
            let layout = Layout::for_value(self.0.as_ref());
            self.0.drop_in_place();
            if let Some(block) = swap_spare(layout, Some(self.0.cast()))
                && layout.size() > 0
            {
                dealloc(block.as_ptr(), layout);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::sync::Arc;

    use futures::FutureExt;

    use super::*;

    fn holding<V: Send + 'static>(value: V) -> Recycled<'static> {
        Recycled::new(|| poll_fn(move |_| Poll::Ready(Ok(_ = std::hint::black_box(&value)))))
    }

    #[test]
    fn a_future_is_dropped_once_and_its_memory_is_used_again() {
        let count = Arc::new(());
        let (first, second) = (holding(count.clone()), holding(count.clone()));
        let place = second.0.addr();
        assert_ne!(first.0.addr(), place);
        first.now_or_never().unwrap().unwrap();
        drop(second);
        assert_eq!(Arc::strong_count(&count), 1);
        assert_eq!(holding(count).0.addr(), place);
    }

    #[test]
    fn any_size_and_alignment_works() {
        #[repr(align(256))]
        struct Aligned(#[expect(dead_code)] u8);
        for _ in 0..2 {
            assert!(holding(Aligned(1)).0.addr().get().is_multiple_of(256));
            let boxed = async { Ok(()) }.boxed().into();
            for future in [holding(()), holding(1_u8), holding([1_usize; SIZES]), boxed] {
                future.now_or_never().unwrap().unwrap();
            }
        }
    }
}
