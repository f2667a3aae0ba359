//! Sharing a thread with the other tasks of whoever polls a call.

use std::cell::Cell;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Instant;

use super::SLICE;

const CALLS_PER_LOOK: u8 = 31;

thread_local! {
    static POLLER: Cell<Poller> = const { Cell::new(Poller::Executor) };
    /// When the calls began that have kept the thread since one last gave it back.
    static TURN: Cell<Option<Instant>> = const { Cell::new(None) };
    static CALLS: Cell<u8> = const { Cell::new(0) };
}

/// Who is polling on this thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Poller {
    /// An executor, which may have other tasks.
    Executor,
    /// A caller that blocks until the future is ready.
    Blocked,
    /// A caller that wants only what can be done without waiting.
    Glance,
}

impl Poller {
    #[inline]
    pub(super) fn current() -> Self {
        POLLER.get()
    }

    /// Runs `poll` as this kind of poller.
    #[inline]
    pub(crate) fn run<T>(self, poll: impl FnOnce() -> T) -> T {
        struct Restore(Poller);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                POLLER.set(self.0);
            }
        }
        let _restore = Restore(POLLER.replace(self));
        poll()
    }

    /// As `run`, for a caller that will poll again unasked, and so needs no waking.
    #[inline(always)]
    pub(crate) fn poll_once<T>(self, poll: impl FnOnce(&mut Context<'_>) -> T) -> T {
        self.run(|| poll(&mut Context::from_waker(Waker::noop())))
    }
}

/// Has the task polled again, after tokio has looked at its timers and sockets.
pub(crate) fn yield_to_runtime(cx: &mut Context<'_>) {
    let _ = pin!(tokio::task::yield_now()).poll(cx);
}

/// Counts a call, and returns whether it is time to ask [`is_turn_over`].
#[inline]
pub(super) fn is_look_due() -> bool {
    Poller::current() == Poller::Executor && CALLS.replace(CALLS.get() + 1) >= CALLS_PER_LOOK
}

/// Calls that never have to wait must not keep a thread from its other tasks either.
pub(super) fn is_turn_over() -> bool {
    if CALLS.get() <= CALLS_PER_LOOK {
        return false;
    }
    let (now, began) = (Instant::now(), TURN.get());
    let is_over = began.is_some_and(|began| now - began >= 2 * SLICE);
    TURN.set(if is_over { None } else { began.or(Some(now)) });
    CALLS.set(0);
    is_over
}

/// A call is giving the thread back.
pub(super) fn end_turn() {
    TURN.set(None);
}
