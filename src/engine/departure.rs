//! Leaving a job without losing what has been sent.

use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use allhands_transports::net::Origin;
use allhands_transports::{Parting, Shared};
use parking_lot::Mutex;

/// The links of a rank that has left, for as long as they still hold data.
pub(super) struct Departure {
    links: Vec<Parting>,
    began: Instant,
    patience: Duration,
}

impl Departure {
    pub(super) fn begin(shared: &Shared, patience: Duration) -> Self {
        Self::for_reason(shared, "it has left the job", patience)
    }

    pub(super) fn for_reason(shared: &Shared, reason: &str, patience: Duration) -> Self {
        let links = shared.enter().map(|mut endpoint| endpoint.leave(reason)).unwrap_or_default();
        Self { links, began: Instant::now(), patience }
    }

    pub(super) fn is_done(&mut self) -> bool {
        self.links.retain_mut(|link| !link.is_done());
        self.links.is_empty()
    }

    /// Blocks until all is delivered or patience runs out, and returns which.
    pub(super) fn wait(mut self) -> bool {
        while !self.is_done() {
            let waited = self.began.elapsed();
            // A rank that panics must not wait for anyone.
            if waited >= self.patience || std::thread::panicking() {
                return false;
            }
            std::thread::sleep(
                (waited / 4).clamp(Duration::from_micros(50), Duration::from_millis(10)),
            );
        }
        true
    }
}

static JOINED: Mutex<Vec<(Weak<Shared>, Origin, Duration)>> = Mutex::new(Vec::new());

/// Has a rank leave in good order even if its communicator is never dropped, as when it lives in a
/// static or the process calls `exit`.
pub(super) fn at_exit(shared: &Arc<Shared>, patience: Duration) {
    extern "C" fn leave_all() {
        // A forked child may have inherited the lock held.
        let Some(joined) = JOINED.try_lock_for(Duration::from_millis(100)) else { return };
        for (shared, origin, patience) in joined.iter() {
            if let Some(shared) = shared.upgrade().filter(|_| !origin.is_forked_child())
                && comes_free(&shared)
            {
                Departure::begin(&shared, *patience).wait();
            }
        }
    }

    static REGISTER: Once = Once::new();
    // SAFETY: the handler is a plain function that lives as long as the program.
    REGISTER.call_once(|| _ = unsafe { libc::atexit(leave_all) });
    let mut joined = JOINED.lock();
    joined.retain(|(shared, ..)| shared.strong_count() > 0);
    joined.push((Arc::downgrade(shared), Origin::here(), patience));
}

/// The lock never comes free if the process exits from within an operator.
fn comes_free(shared: &Shared) -> bool {
    (0..1000).any(|_| {
        let is_free = !shared.is_locked();
        std::thread::sleep(Duration::from_millis(u64::from(!is_free)));
        is_free
    })
}
