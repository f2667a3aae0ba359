//! A private MPI communicator, and waiting that keeps the MPI going.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use allhands::Result;

use crate::abi::{self, Comm, MPI, call};
use crate::intracomm::Intracomm;

/// How long a waiting rank sleeps between turns for the MPI.
const NAP: Duration = Duration::from_micros(50);

/// A communicator that carries no point-to-point message, and whose errors are returned.
pub(crate) struct Channel(Intracomm);

impl Channel {
    /// Collectively makes one with the ranks of `parent`.
    pub(crate) fn new(parent: Intracomm) -> Result<Self> {
        let mut handle = Comm::default();
        // SAFETY: both communicators are live. A dup would run the program's attribute callbacks.
        unsafe {
            call!(PMPI_Comm_split(parent.handle, 0, 0, &mut handle))?;
            call!(PMPI_Comm_set_errhandler(handle, MPI.errors_return))?;
        }
        Ok(Self(Intracomm { handle, ..parent }))
    }

    #[inline]
    pub(crate) fn comm(&self) -> &Intracomm {
        &self.0
    }

    /// Polls `future` to its end. A peer may be stuck on a message of this rank's, so the MPI gets
    /// a turn whenever the future is pending, which a collective is after spinning for 20 µs.
    #[inline(always)]
    pub(crate) fn wait<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let mut future = pin!(future);
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop()))? {
            Poll::Ready(output) => Ok(output),
            Poll::Pending => self.wait_longer(future),
        }
    }

    #[cold]
    fn wait_longer<T>(&self, mut future: Pin<&mut dyn Future<Output = T>>) -> T {
        let alarm = Arc::new(Alarm { thread: thread::current(), has_rung: AtomicBool::new(false) });
        let waker = Waker::from(alarm.clone());
        loop {
            self.progress();
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
            while !alarm.has_rung.swap(false, Ordering::Acquire) {
                self.progress();
                thread::park_timeout(NAP);
            }
        }
    }

    /// A probe that finds nothing makes the MPI advance all of its operations.
    fn progress(&self) {
        // SAFETY: the communicator lives as long as `self`.
        unsafe { abi::PMPI_Iprobe(MPI.any_source, 0, self.0.handle, &mut 0, MPI.status_ignore) };
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if abi::is_running() {
            // SAFETY: `self` owns the communicator.
            unsafe { abi::PMPI_Comm_free(&mut self.0.handle) };
        }
    }
}

struct Alarm {
    thread: Thread,
    has_rung: AtomicBool,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::Release);
        self.thread.unpark();
    }
}
