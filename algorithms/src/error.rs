//! The one error type of allhands.

use std::fmt::Display;
use std::time::Duration;

use crate::Signature;

/// The result of anything in allhands that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Ranks are numbered as in the communicator that the call was made on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A rank that the call needed has died, left or become unreachable.
    #[error("{call} failed: rank {rank} is lost ({reason}); `shrink` the communicator to go on")]
    #[non_exhaustive]
    PeerLost {
        /// The lost rank.
        rank: usize,
        /// The call that needed it.
        call: Box<Signature>,
        /// How its loss showed.
        reason: String,
    },

    /// Ranks made different calls at the same place in the order.
    #[error(
        "mismatched calls: rank {} called {} but rank {} called {}; {}",
        ranks[0], calls[0], ranks[1], calls[1], if *is_of_a_message {
            "the message is left for the next receive"
        } else {
            "`agree` realigns the communicator"
        }
    )]
    #[non_exhaustive]
    Mismatch {
        /// Two ranks that differ.
        ranks: [usize; 2],
        /// What each of them called.
        calls: Box<[Signature; 2]>,
        /// Whether it is only that a point-to-point receive does not fit its message.
        is_of_a_message: bool,
    },

    /// A rank that the call still needed gave up its part.
    #[error("{call} was cancelled by rank {rank} ({reason}); the communicator is still usable")]
    #[non_exhaustive]
    Cancelled {
        /// The rank that gave up.
        rank: usize,
        /// The call.
        call: Box<Signature>,
        /// Why it did.
        reason: String,
    },

    /// The call ran out of time.
    #[error(
        "{call} timed out after {waited:.1?} waiting for {}; the communicator is still usable{}",
        Ranks(ranks),
        History(recent)
    )]
    #[non_exhaustive]
    Timeout {
        /// The ranks that had not reached the call, or did not answer.
        ranks: Vec<usize>,
        /// The call.
        call: Box<Signature>,
        /// How long it had stalled.
        waited: Duration,
        /// This rank's last few calls on the communicator, oldest first.
        recent: Box<[Signature]>,
    },

    /// An argument or a setting is not one that can be used.
    #[error("{message}")]
    #[non_exhaustive]
    InvalidArgument {
        /// The value, and what was expected.
        message: String,
    },

    /// The job could not be started.
    #[error("could not start: {message}")]
    #[non_exhaustive]
    Startup {
        /// The cause, and the remedy where one is known.
        message: String,
    },

    /// An error of the caller's own, from a spawned closure, a module or a bootstrap.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// An [`InvalidArgument`](Self::InvalidArgument).
    #[cold]
    pub fn invalid(message: impl Display) -> Self {
        Self::InvalidArgument { message: message.to_string() }
    }

    /// A [`Startup`](Self::Startup) error.
    pub fn startup(message: impl Display) -> Self {
        Self::Startup { message: message.to_string() }
    }

    /// Wraps an error of the caller's own.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into())
    }

    /// Whether the communicator can go on as it is. If not, it needs `shrink` after a
    /// [`PeerLost`](Self::PeerLost) and `agree` after a [`Mismatch`](Self::Mismatch) of collectives.
    pub fn leaves_usable(&self) -> bool {
        !matches!(
            self,
            Self::PeerLost { .. }
                | Self::Mismatch { is_of_a_message: false, .. }
                | Self::Startup { .. }
        )
    }
}

/// Shows a list of ranks as `rank 5` or `ranks 5, 7`.
#[derive(Debug)]
pub struct Ranks<'a>(pub &'a [usize]);

impl Display for Ranks<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            [] => f.write_str("this rank's own part"),
            [rank] => write!(f, "rank {rank}"),
            ranks => write!(f, "ranks {}", listed(ranks)),
        }
    }
}

struct History<'a>(&'a [Signature]);

impl Display for History<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            [] => Ok(()),
            calls => write!(f, "; this rank's calls before it: {}", listed(calls)),
        }
    }
}

fn listed(items: &[impl Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
