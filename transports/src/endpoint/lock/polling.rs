//! A lock whose waiters poll, so that releasing it is a plain store. Nothing blocks while holding it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

const SPINS: u32 = 16;
const YIELDS: u32 = 256;
const DOZE: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(super) struct PollingLock {
    is_taken: AtomicBool,
    /// How many threads are waiting. Newcomers give way to them.
    queue: AtomicU32,
}

impl PollingLock {
    pub(super) fn is_taken(&self) -> bool {
        self.is_taken.load(Ordering::Relaxed)
    }

    /// Returns the flag that releases the lock once it is cleared.
    #[inline]
    pub(super) fn lock(&self) -> &AtomicBool {
        let take = || !self.is_taken.swap(true, Ordering::Acquire);
        if self.queue.load(Ordering::Relaxed) > 0 {
            thread::yield_now();
        } else if take() {
            return &self.is_taken;
        }
        self.queue.fetch_add(1, Ordering::Relaxed);
        poll_until(|| !self.is_taken() && take());
        self.queue.fetch_sub(1, Ordering::Relaxed);
        &self.is_taken
    }
}

/// Spins, then yields, then sleeps between looks.
#[cold]
pub(super) fn poll_until(mut is_done: impl FnMut() -> bool) {
    let mut looks = 0_u32;
    while !is_done() {
        match looks {
            ..SPINS => std::hint::spin_loop(),
            SPINS..YIELDS => thread::yield_now(),
            _ => thread::sleep(DOZE),
        }
        looks = looks.saturating_add(1);
    }
}
