//! Which rank is to blame for a failed job.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// A dying process closes its sockets before its parent is told, so a peer's exit can overtake it.
const OVERTAKING: Duration = Duration::from_millis(100);

/// A rank that exited unsuccessfully.
pub(super) struct Failure {
    pub(super) rank: u32,
    pub(super) status: ExitStatus,
    pub(super) seen: Instant,
}

impl Failure {
    /// Whether this failure, though seen later, is the likely cause of `earlier`.
    pub(super) fn explains(&self, earlier: &Self) -> bool {
        self.was_killed() && !earlier.was_killed() && self.seen - earlier.seen < OVERTAKING
    }

    /// Whether the rank wrote to a reader that had gone, as `| head` makes it do.
    pub(super) fn is_closed_pipe(&self) -> bool {
        self.status.signal() == Some(libc::SIGPIPE)
    }

    /// Whether the rank died in a way that is no reaction to losing a peer.
    fn was_killed(&self) -> bool {
        !matches!(self.status.signal(), None | Some(libc::SIGABRT | libc::SIGPIPE))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} failed with {}", self.rank, self.status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kill_explains_an_exit_that_just_overtook_it() {
        let start = Instant::now();
        let failure = |raw, seen| Failure { rank: 0, status: ExitStatus::from_raw(raw), seen };
        let exited = failure(1 << 8, start);
        assert!(failure(libc::SIGKILL, start).explains(&exited));
        assert!(!failure(libc::SIGKILL, start + OVERTAKING).explains(&exited));
        assert!(!failure(libc::SIGABRT, start).explains(&exited));
        assert!(!failure(libc::SIGKILL, start).explains(&failure(libc::SIGSEGV, start)));
    }
}
