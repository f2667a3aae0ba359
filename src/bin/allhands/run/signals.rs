//! Signals as a queue of events: blocked, then taken one at a time.

use std::time::Instant;
use std::{mem, ptr};

use rustix::process::{Pid, Signal};

/// The signals that ask a job to end.
pub(super) const INTERRUPTS: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];

/// What the keeper gets when the front dies.
pub(super) const FRONT_DIED: Signal = Signal::USR1;

/// The set of signals that the launcher handles.
#[derive(Clone, Copy)]
pub(super) struct Signals(libc::sigset_t);

/// A signal that arrived.
pub(super) struct Arrival {
    pub(super) signal: Signal,
    /// For `SIGCHLD`, the first child to change state since the previous one was taken.
    pub(super) sender: Option<Pid>,
}

impl Signals {
    /// Holds the signals back for [`Self::next`], here and in threads and children to come.
    pub(super) fn block() -> Self {
        let others = [Signal::CHILD, Signal::TSTP, Signal::CONT, FRONT_DIED];
        let interrupts = INTERRUPTS.into_iter().filter(|&signal| !is_ignored(signal));
        // SAFETY: a set is plain data that `sigemptyset` initializes, and no handler is installed.
        let signals = unsafe {
            // If this were inherited as ignored, the kernel would discard exit statuses.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            for signal in interrupts.chain(others) {
                libc::sigaddset(&mut set, signal.as_raw());
            }
            Self(set)
        };
        signals.mask(libc::SIG_BLOCK);
        signals
    }

    /// Lets the signals take their usual effect on this thread. Async-signal-safe.
    pub(super) fn unblock(&self) {
        self.mask(libc::SIG_UNBLOCK);
    }

    /// Waits for a signal. Returns `None` at the deadline, or early if the wait is interrupted.
    pub(super) fn next(&self, deadline: Option<Instant>) -> Option<Arrival> {
        let timeout = deadline.map(|deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos().into() }
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: the pointers are to live values, and `info` is plain data that starts zeroed.
        let (signal, sender) = unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            (libc::sigtimedwait(&self.0, &mut info, timeout), info.si_pid())
        };
        let signal = Signal::from_named_raw(signal)?;
        Some(Arrival { signal, sender: Pid::from_raw(sender.max(0)) })
    }

    fn mask(&self, how: libc::c_int) {
        // SAFETY: the set is initialized, and the old mask is not asked for.
        unsafe { libc::pthread_sigmask(how, &self.0, ptr::null_mut()) };
    }
}

/// Whether the caller, such as `nohup`, has asked for the signal to have no effect.
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: this only reads the current action, into plain data.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal.as_raw(), ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
