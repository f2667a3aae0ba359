//! Sharing a core with other threads, which may be the very ranks that a call waits for.

use std::cell::Cell;
use std::ffi::c_long;
use std::time::{Duration, Instant};

use allhands_transports::Core;

use super::{Pace, Poller, SLICE};

thread_local! {
    /// How often in a row another thread has taken this core when it was offered.
    static TAKERS: Cell<u32> = const { Cell::new(0) };
    /// What [`displacements`] was after the last offer.
    static DISPLACEMENTS: Cell<c_long> = const { Cell::new(0) };
}

/// Whether the last offer was taken.
pub(super) fn is_contended() -> bool {
    TAKERS.get() > 0
}

/// Lets another thread run. Whatever start-up concluded, the peer may be waiting for this very core.
pub(super) fn offer(pace: Pace) {
    std::thread::yield_now();
    if pace != Pace::Spin {
        return;
    }
    let count = displacements();
    TAKERS.set(if DISPLACEMENTS.replace(count) == count {
        0
    } else {
        TAKERS.get().wrapping_add(1)
    });
    // Linux is slow to part two threads that yield to each other, but wakes one on an idle core.
    if TAKERS.get() >= 16 && TAKERS.get().is_power_of_two() {
        std::thread::sleep(Duration::from_micros(1));
    }
}

/// How often this thread has left its core while it could still run. Timing the yield would not
/// tell: one machine takes as long to find no taker as another does to switch there and back.
fn displacements() -> c_long {
    // SAFETY: zeros are a valid `rusage`, and the call writes nothing else.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage.ru_nivcsw
    }
}

/// The core of a rank that is [crowded](Pace::Crowded).
pub(crate) struct SharedCore;

impl Core for SharedCore {
    fn may_wait(&self, since: &mut Option<Instant>) -> Option<u32> {
        let now = Instant::now();
        (Poller::current() != Poller::Glance && now - *since.get_or_insert(now) < SLICE / 2)
            .then(|| rustix::thread::sched_getcpu() as u32)
    }

    fn give_up(&self) {
        std::thread::yield_now();
    }
}
