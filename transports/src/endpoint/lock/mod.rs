//! The endpoint's lock.
//!
//! A small call takes it four times, and one thread nearly always has it to itself, so atomic
//! instructions would be a quarter of the call. The lock therefore becomes *biased* to the first
//! thread that takes it many times running. That *favourite* then enters with plain loads and stores,
//! until another thread pays for a barrier on all cores to revoke the bias. The rules:
//!
//! 1. Only the favourite writes `is_inside`, and no other thread ever becomes the favourite.
//! 2. `is_biased` changes only under `turns`.
//! 3. The favourite sets `is_inside` and then reads `is_biased`. A revoker clears `is_biased` and then
//!    reads `is_inside`. The barrier orders both pairs, so at least one sees the other's store.

mod barrier;
mod polling;

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};

use self::polling::{PollingLock, poll_until};

/// How many turns in a row save more than a revocation costs.
const STREAK: u32 = 4096;

pub(super) struct BiasedLock<T> {
    bias: Bias,
    value: UnsafeCell<T>,
}

#[derive(Default)]
struct Bias {
    turns: PollingLock,
    favourite: AtomicUsize,
    is_biased: AtomicBool,
    is_inside: AtomicBool,
    /// The last thread to take `turns`, and how often in a row it has.
    last: AtomicUsize,
    streak: AtomicU32,
}

/// A number, other than zero, that no other living thread has.
#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
#[inline]
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

/// The thread pointer. In a shared library, the address of a thread-local would cost a call.
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
#[inline]
fn this_thread() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer in the first word of the block that it points to.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(readonly, nostack, preserves_flags))
    };
    pointer
}

impl Bias {
    /// Returns the flag that lets the next holder in once it is cleared.
    #[inline(always)]
    fn lock(&self) -> &AtomicBool {
        if self.favourite.load(Relaxed) == this_thread() && !self.is_inside.load(Relaxed) {
            self.is_inside.store(true, Relaxed);
            compiler_fence(SeqCst);
            if self.is_biased.load(Acquire) {
                return &self.is_inside;
            }
            self.is_inside.store(false, Release);
        }
        self.take_turn()
    }

    #[cold]
    fn take_turn(&self) -> &AtomicBool {
        let turn = self.turns.lock();
        if self.is_biased.load(Relaxed) {
            self.is_biased.store(false, Relaxed);
            barrier::on_all_threads();
            poll_until(|| !self.is_inside.load(Acquire));
        }
        let thread = this_thread();
        let streak =
            if self.last.load(Relaxed) == thread { self.streak.load(Relaxed) + 1 } else { 0 };
        self.last.store(thread, Relaxed);
        self.streak.store(streak % STREAK, Relaxed);
        if streak == STREAK
            && [0, thread].contains(&self.favourite.load(Relaxed))
            && barrier::is_ready()
        {
            self.favourite.store(thread, Relaxed);
            self.is_inside.store(true, Relaxed);
            self.is_biased.store(true, Relaxed);
            turn.store(false, Release);
            return &self.is_inside;
        }
        turn
    }
}

// SAFETY: a holder either has `turns` while the lock is not biased, or is the favourite and has set
// `is_inside`. By the rules above the first waits for the second, and the second cannot follow the first.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    pub(super) fn new(value: T) -> Self {
        Self { bias: Bias::default(), value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Held<'_, T> {
        let value = NonNull::from(&self.value).cast();
        Held { flag: self.bias.lock(), value, invariant: PhantomData }
    }

    pub(super) fn is_locked(&self) -> bool {
        self.bias.turns.is_taken() || self.bias.is_inside.load(Relaxed)
    }
}

/// The lock's value, while it is held. It stays on its thread.
pub(super) struct Held<'a, T> {
    flag: &'a AtomicBool,
    value: NonNull<T>,
    invariant: PhantomData<&'a mut T>,
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: there is one holder at a time.
        unsafe { self.value.as_ref() }
    }
}

impl<T> DerefMut for Held<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: there is one holder at a time.
        unsafe { self.value.as_mut() }
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.flag.store(false, Release);
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn no_update_is_lost_while_the_bias_comes_and_goes() {
        let (count, is_over) = (BiasedLock::new(0_u64), AtomicBool::new(false));
        let add = || {
            let mut count = count.lock();
            *count = std::hint::black_box(*count) + 1;
        };
        let is_biased = || count.bias.is_biased.load(Relaxed);
        let (deadline, mut revocations) = (Instant::now() + Duration::from_secs(120), 0);
        let added = std::thread::scope(|scope| {
            let favourite = scope
                .spawn(|| (0..).take_while(|_| !is_over.load(Relaxed)).map(|_: u64| add()).count());
            while revocations < 200 && Instant::now() < deadline {
                poll_until(|| is_biased() || Instant::now() >= deadline);
                add();
                revocations += 1;
            }
            is_over.store(true, Relaxed);
            favourite.join().unwrap() as u64
        });
        assert_eq!((revocations, *count.lock()), (200, added + 200));
    }
}
