//! Warnings that a user sees whether or not the program has set up logging.

use std::fmt::Display;
use std::io::Write;

use tracing::subscriber::NoSubscriber;

/// Reports to the `tracing` subscriber or, if there is none, on standard error.
pub(crate) fn warn(message: impl Display) {
    if tracing::dispatcher::get_default(|subscriber| subscriber.is::<NoSubscriber>()) {
        // One write, so that the lines of ranks that share a terminal stay whole.
        let _ = std::io::stderr().write_all(format!("allhands: warning: {message}\n").as_bytes());
    } else {
        tracing::warn!(target: "allhands", "{message}");
    }
}
