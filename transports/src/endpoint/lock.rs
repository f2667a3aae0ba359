//! The endpoint's lock.
//!
//! A small call takes it four times in about 100 ns, and one thread nearly always has it to itself.
//! So it is released by a plain store, which halves its cost, and a thread that finds it taken polls
//! instead of being woken. Nothing blocks while holding it.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::lock_api::{GuardNoSend, RawMutex};

const SPINS: u32 = 16;
const YIELDS: u32 = 256;
const DOZE: Duration = Duration::from_micros(50);

pub(super) struct PollingLock {
    is_taken: AtomicBool,
    /// How many threads are waiting. Newcomers give way to them.
    queue: AtomicU32,
}

impl PollingLock {
    #[cold]
    fn wait(&self) {
        if self.queue.load(Ordering::Relaxed) > 0 {
            thread::yield_now();
        }
        self.queue.fetch_add(1, Ordering::Relaxed);
        let mut attempts = 0_u32;
        while self.is_taken.load(Ordering::Relaxed) || !self.try_lock() {
            match attempts {
                ..SPINS => spin_loop(),
                SPINS..YIELDS => thread::yield_now(),
                _ => thread::sleep(DOZE),
            }
            attempts = attempts.saturating_add(1);
        }
        self.queue.fetch_sub(1, Ordering::Relaxed);
    }
}

// SAFETY: only the thread whose swap finds the flag clear gets in, and that swap acquires what the
// last holder released.
unsafe impl RawMutex for PollingLock {
    const INIT: Self = Self { is_taken: AtomicBool::new(false), queue: AtomicU32::new(0) };
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        if self.queue.load(Ordering::Relaxed) > 0 || !self.try_lock() {
            self.wait();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        !self.is_taken.swap(true, Ordering::Acquire)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.is_taken.store(false, Ordering::Release);
    }
}
