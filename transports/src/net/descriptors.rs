//! The limit on open files, which a rank with many peers can reach.

use std::io;

use rustix::process::{Resource, getrlimit};

pub(super) fn is_exhaustion(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// Adds the limit and the remedy to "too many open files". Other errors pass unchanged.
pub fn name_the_limit(error: io::Error) -> io::Error {
    if error.raw_os_error() != Some(libc::EMFILE) {
        return error;
    }
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let text = format!("the limit of {limit} open files is used up; raise it with `ulimit -n`");
    io::Error::new(io::ErrorKind::QuotaExceeded, text)
}
