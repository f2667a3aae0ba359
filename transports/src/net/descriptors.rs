//! The limit on open files, which a rank with many peers can reach.

use std::io;
use std::os::unix::net::UnixDatagram;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub(super) fn is_exhaustion(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// Adds the limit and the remedy to "too many open files". Other errors pass unchanged.
pub fn name_the_limit(error: io::Error) -> io::Error {
    if error.raw_os_error() == Some(libc::EMFILE) { used_up("this rank", limit()) } else { error }
}

pub(super) fn used_up(who: &str, limit: u64) -> io::Error {
    let text = format!("{who} has reached its limit of {limit} open files; see `ulimit -n`");
    io::Error::new(io::ErrorKind::QuotaExceeded, text)
}

pub(super) fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises the soft limit to the hard one. A process that may not still works within the old limit.
pub fn raise_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "could not raise the limit on open files");
    }
}

/// One descriptor kept in reserve, so that a rank at the limit can still accept a connection and
/// say so. The dialler would otherwise take it for a slow rank, and wait.
#[derive(Debug, Default)]
pub(super) struct Spare(Option<UnixDatagram>);

impl Spare {
    pub(super) fn release(&mut self) {
        self.0 = None;
    }

    /// Returns whether the reserve is in hand.
    pub(super) fn restore(&mut self) -> bool {
        self.0 = self.0.take().or_else(|| UnixDatagram::unbound().ok());
        self.0.is_some()
    }
}
