//! The progress engine: what keeps a rank going while none of its calls is being polled.

mod departure;
mod host;
mod signals;
mod task;

use std::sync::{Arc, mpsc};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use allhands_transports::net::Origin;
use allhands_transports::{Fabric, Patience, Rank, Shared};
use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::AbortHandle;

use self::departure::Departure;
pub(crate) use self::host::Host;
use crate::config::Settings;
use crate::ladder::{Pace, SharedCore};
use crate::request::Unattended;
use crate::{Error, Result};

/// One rank's endpoint and the task that serves it. Dropping it leaves the job.
pub(crate) struct Engine {
    pub(crate) shared: Arc<Shared>,
    pub(crate) pace: Pace,
    pub(crate) requests: Arc<Unattended>,
    pub(crate) origin: Origin,
    lost_after: Duration,
    /// Where the task last ran.
    thread: Arc<Mutex<Option<ThreadId>>>,
    task: AbortHandle,
    host: Host,
}

impl Engine {
    pub(crate) fn start(
        rank: Rank,
        size: usize,
        fabric: Box<dyn Fabric>,
        pace: Pace,
        host: Host,
        settings: &Settings,
    ) -> Self {
        let patience = Patience {
            warning: settings.stall_warning,
            timeout: settings.timeout,
            expiry: settings.key_expiry,
        };
        let shared = Arc::new(Shared::new(rank, size, patience));
        match pace {
            Pace::Spin => shared.lock().allow_spinning(),
            Pace::Crowded => shared.lock().take_turns(&SharedCore),
            Pace::Park => {}
        }
        let (requests, thread) = (Arc::<Unattended>::default(), Arc::<Mutex<_>>::default());
        let task = task::Task::new(
            shared.clone(),
            fabric,
            requests.clone(),
            thread.clone(),
            pace,
            settings.lost_after,
        );
        let task = host.runtime().spawn(task.run()).abort_handle();
        let (origin, lost_after) = (Origin::here(), settings.lost_after);
        if pace != Pace::Park {
            departure::at_exit(&shared, lost_after);
        }
        Self { shared, pace, requests, origin, lost_after, thread, task, host }
    }

    pub(crate) fn runtime(&self) -> &Handle {
        self.host.runtime()
    }

    /// Whether this process is a forked copy of the rank, in which the engine does not run.
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        self.origin.is_forked_child()
    }

    /// The time on the engine's clock.
    pub(crate) fn now(&self) -> Instant {
        if self.host.is_own() {
            return Instant::now();
        }
        let _runtime = self.runtime().enter();
        tokio::time::Instant::now().into_std()
    }

    /// Runs `wait`, which blocks this thread, in a way that cannot stop the engine.
    #[inline]
    pub(crate) fn allow_blocking<T>(&self, wait: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_inside =
            || Handle::try_current().is_ok_and(|current| current.id() == self.runtime().id());
        if self.is_inherited() || (self.host.is_own() && !self.host.is_current_thread()) {
            wait()
        } else if self.runtime().runtime_flavor() != RuntimeFlavor::CurrentThread {
            if is_inside() { tokio::task::block_in_place(wait) } else { wait() }
        } else if self.needs_this_thread(is_inside()) {
            Err(Error::invalid(
                "a blocking call on this thread would stop the progress engine that runs on it: \
                 use the async method, or `tokio::task::spawn_blocking`",
            ))
        } else {
            wait()
        }
    }

    /// Whether the engine's one-thread runtime runs only when this thread drives it.
    fn needs_this_thread(&self, is_inside: bool) -> bool {
        let ran_here = *self.thread.lock() == Some(thread::current().id());
        if is_inside == ran_here {
            return ran_here;
        }
        // Such a runtime can change threads, or have none, so only trying it tells.
        let (ran, has_run) = mpsc::channel();
        self.runtime().spawn(async move { ran.send(()) });
        has_run.recv_timeout(self.lost_after) == Err(mpsc::RecvTimeoutError::Timeout)
    }

    /// Drops the links as a killed process would.
    pub(crate) fn kill(&self) {
        let _links = self.shared.lock().leave("it was killed");
        self.task.abort();
    }

    /// Leaves the job without blocking, and reports data that could not be delivered.
    pub(crate) async fn close(self) -> Result<()> {
        let mut departure = Departure::begin(&self.shared, self.lost_after);
        if departure.is_done() {
            return Ok(());
        }
        let delivered = self.runtime().spawn_blocking(move || departure.wait()).await;
        match delivered.map_err(Error::other)? {
            true => Ok(()),
            false => Err(Error::other(format!(
                "left the job with data unsent: a peer did not read it within {:?}",
                self.lost_after
            ))),
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if !self.is_inherited() {
            Departure::begin(&self.shared, self.lost_after).wait();
            self.task.abort();
        }
    }
}
