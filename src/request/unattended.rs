//! The requests that the engine may have to adopt.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// From this size, a request takes so long that waking the engine for it costs nothing to speak of.
const LARGE: usize = 4 << 20;
/// How long a waiter may go without polling before the engine takes over.
const GRACE: Duration = Duration::from_millis(1);

pub(super) trait Adoptable: Send + Sync {
    /// Adopts the job unless its waiter is polling it. Unless `is_patient`, the waiter must poll it
    /// again before the next visit.
    fn visit(self: Arc<Self>, is_patient: bool) -> Visit;
}

#[derive(PartialEq, Eq)]
pub(super) enum Visit {
    Attended,
    /// It was adopted before anyone awaited it.
    Neglected,
    /// It needs no more visits.
    Settled,
}

#[derive(Default)]
pub(crate) struct Unattended {
    list: Mutex<List>,
    /// The last request was awaited at once, so the next one is not worth a wake-up of the engine.
    is_awaited_at_once: AtomicBool,
}

#[derive(Default)]
struct List {
    jobs: Vec<Weak<dyn Adoptable>>,
    engine: Option<Waker>,
    /// The engine will be back within [`GRACE`] unasked.
    is_watched: bool,
    is_in_use: bool,
    last_round: Option<Instant>,
}

impl Unattended {
    pub(super) fn add(&self, job: Weak<dyn Adoptable>, bytes: usize) {
        self.push(job, bytes >= LARGE || !self.is_awaited_at_once.load(Relaxed));
    }

    pub(super) fn put_back(&self, job: Weak<dyn Adoptable>) {
        self.push(job, false);
    }

    fn push(&self, job: Weak<dyn Adoptable>, is_urgent: bool) {
        let mut list = self.list.lock();
        while list.jobs.pop_if(|last| last.strong_count() == 0).is_some() {}
        list.jobs.push(job);
        list.is_in_use = true;
        if is_urgent || !list.is_watched {
            list.is_watched = true;
            let engine = list.engine.take();
            drop(list);
            engine.into_iter().for_each(Waker::wake);
        }
    }

    pub(super) fn note_awaited(&self, at_once: bool) {
        self.is_awaited_at_once.store(at_once, Relaxed);
    }

    /// Adopts the jobs that nobody is polling, and returns whether to come back within a millisecond.
    pub(crate) fn adopt(&self, now: Instant, engine: &Waker) -> bool {
        let mut list = self.list.lock();
        let was_woken = list.engine.replace(engine.clone()).is_none();
        let is_round = list.last_round.is_none_or(|last| now >= last + GRACE);
        if is_round {
            list.last_round = Some(now);
            list.is_watched = std::mem::take(&mut list.is_in_use) || !list.jobs.is_empty();
        } else if !was_woken {
            return list.is_watched;
        }
        let (mut jobs, is_watched) = (std::mem::take(&mut list.jobs), list.is_watched);
        drop(list);
        if was_woken && !jobs.is_empty() {
            // The wake-up may have taken the core from the caller, which has yet to get its request.
            std::thread::yield_now();
        }
        jobs.retain(|job| {
            let visit = job.upgrade().map_or(Visit::Settled, |job| job.visit(!is_round));
            if visit == Visit::Neglected {
                self.note_awaited(false);
            }
            visit == Visit::Attended
        });
        if !jobs.is_empty() {
            self.list.lock().jobs.append(&mut jobs);
        }
        is_watched
    }
}
