//! A boxed future whose memory stays with the thread, for the next future of its size.
//!
//! A call needs two boxes, and the allocator would take an eighth of a small call's time for them.

use std::alloc::{Layout, dealloc};
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, ready};

use futures::future::BoxFuture;

use crate::{Error, Result};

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

/// A future of any type, as a `BoxFuture` is. It is dropped as soon as it is ready.
#[must_use = "futures do nothing unless they are polled"]
pub struct Recycled<'a, T = ()> {
    /// From a `Box<F>`, and never moved.
    future: Option<NonNull<()>>,
    methods: NonNull<Methods<T>>,
    owns: PhantomData<BoxFuture<'a, T>>,
}

/// With the error boxed, this fits in registers.
type Outcome<T> = Poll<Result<T, Box<Error>>>;

/// Each needs the pointer to be to the `F` that it was made for.
struct Methods<T> {
    poll: unsafe fn(&mut Option<NonNull<()>>, &mut Context<'_>) -> Outcome<T>,
    free: unsafe fn(NonNull<()>),
}

// SAFETY: it owns its future, which is `Send`.
unsafe impl<T> Send for Recycled<'_, T> {}

impl<'a, T> Recycled<'a, T> {
    /// Finds the memory first, so that `make` writes the future's few live fields straight into it.
    /// Copying its whole state would cost a small call a fifth of its time.
    #[inline(always)]
    pub fn new<F, E>(make: impl FnOnce() -> F) -> Self
    where
        F: Future<Output = Result<T, E>> + Send + 'a,
        E: Into<Box<Error>>,
    {
        let place = match swap_spare(Layout::new::<F>(), None) {
            // SAFETY: the block is nobody's, and was allocated as a box of this layout would be.
            Some(block) => unsafe { Box::from_raw(block.cast::<MaybeUninit<F>>().as_ptr()) },
            None => Box::new_uninit(),
        };
        Self {
            future: Some(NonNull::from(Box::leak(Box::write(place, make()))).cast()),
            methods: NonNull::from(const { &Methods { poll: poll::<F, T, E>, free: free::<F> } }),
            owns: PhantomData,
        }
    }
}

/// # Safety
/// `slot` is empty, or owns a `Box<F>`.
unsafe fn poll<F: Future<Output = Result<T, E>>, T, E: Into<Box<Error>>>(
    slot: &mut Option<NonNull<()>>,
    cx: &mut Context<'_>,
) -> Outcome<T> {
    let future = slot.expect("a collective was polled after it finished");
    // SAFETY: the slot owns an `F`, which never moves.
    let outcome = unsafe { Pin::new_unchecked(future.cast::<F>().as_mut()) }.poll(cx);
    let outcome = ready!(outcome).map_err(E::into);
    *slot = None;
    // SAFETY: nothing points to it any more.
    unsafe { free::<F>(future) };
    Poll::Ready(outcome)
}

/// # Safety
/// `future` owns a `Box<F>`, and is not used again.
#[inline(always)]
unsafe fn free<F>(future: NonNull<()>) {
    // SAFETY: it came from a `Box<F>`, and what `swap_spare` returns has the same layout.
    unsafe {
        future.cast::<F>().drop_in_place();
        if let Some(block) = swap_spare(Layout::new::<F>(), Some(future.cast())) {
            drop(Box::from_raw(block.cast::<MaybeUninit<F>>().as_ptr()));
        }
    }
}

impl<T> Future for Recycled<'_, T> {
    type Output = Result<T>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        // SAFETY: the methods were made with the future.
        let outcome = ready!(unsafe { (self.methods.as_ref().poll)(&mut self.future, cx) });
        // It is so already, but this lets the compiler leave out the drop.
        self.future = None;
        Poll::Ready(outcome.map_err(|error| *error))
    }
}

impl<T> Drop for Recycled<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(future) = self.future {
            // SAFETY: the methods were made with the future, which is not used again.
            unsafe { (self.methods.as_ref().free)(future) }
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
        Recycled::new(|| {
            poll_fn(move |_| Poll::Ready(Ok::<_, Error>(_ = std::hint::black_box(&value))))
        })
    }

    #[test]
    fn a_future_is_dropped_once_and_its_memory_is_used_again() {
        let count = Arc::new(());
        let (first, second) = (holding(count.clone()), holding(count.clone()));
        let place = second.future;
        assert_ne!(first.future, place);
        first.now_or_never().unwrap().unwrap();
        drop(second);
        assert_eq!(Arc::strong_count(&count), 1);
        assert_eq!(holding(count).future, place);
    }

    #[test]
    fn any_size_and_alignment_works() {
        #[repr(align(256))]
        struct Aligned(#[expect(dead_code)] u8);
        for _ in 0..2 {
            assert!(holding(Aligned(1)).future.unwrap().addr().get().is_multiple_of(256));
            for future in [
                holding(()),
                holding(1_u8),
                holding([1_usize; SIZES]),
                Recycled::new(|| poll_fn(|_| Poll::Ready(Ok::<_, Error>(())))),
            ] {
                future.now_or_never().unwrap().unwrap();
            }
        }
    }
}
