//! The errors that end a link.

use std::io;

/// The peer sent `what`, which the protocol does not allow.
#[cold]
pub(crate) fn violation(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it sent {what}"))
}

pub(crate) fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it closed its connection")
}

/// Whether a socket is still good after this `error`.
pub(crate) fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// A copy of `failure` for the caller. A peer that closes with unread input shows as a reset.
#[cold]
pub(crate) fn report(failure: &io::Error) -> io::Error {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};
    match failure.kind() {
        BrokenPipe | ConnectionReset | NotConnected => closed(),
        kind => io::Error::new(kind, failure.to_string()),
    }
}
