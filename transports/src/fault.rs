//! Why a call cannot finish, in the form that ranks tell each other.

use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Rank, Tag};

/// The cause of a failed call. It names the rank where the trouble began, however far it spread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum Fault {
    /// `rank` died, left or cannot be reached.
    Lost { rank: Rank, reason: String },
    /// `rank` has dropped the communicator, though it may still be in the job.
    Left { rank: Rank },
    /// `rank` gave up the call.
    Cancelled { rank: Rank, reason: String },
    /// Two ranks made the call with these different tags.
    Mismatch { ranks: [Rank; 2], tags: [Tag; 2] },
    /// A sender and a receiver gave these different lengths for one message.
    Length { ranks: [Rank; 2], lengths: [usize; 2] },
    /// The `late` ranks kept the call waiting.
    Timeout { late: Vec<Rank>, waited: Duration },
}

impl Fault {
    /// The most late ranks that a report names.
    pub(crate) const MAX_NAMED: usize = 256;

    /// A cancellation, with `reason` cut to fit a control frame.
    pub fn cancelled(rank: Rank, reason: impl Display) -> Self {
        Self::Cancelled { rank, reason: brief(reason) }
    }

    pub(crate) fn lost(rank: Rank, reason: impl Display) -> Self {
        Self::Lost { rank, reason: brief(reason) }
    }

    /// Whether no rank may finish the call, even one that has all it needs.
    pub(crate) fn is_mismatch(&self) -> bool {
        matches!(self, Self::Mismatch { .. } | Self::Length { .. })
    }

    /// The ranks that it names.
    pub(crate) fn ranks(&self) -> &[Rank] {
        match self {
            Self::Lost { rank, .. } | Self::Left { rank } | Self::Cancelled { rank, .. } => {
                std::slice::from_ref(rank)
            }
            Self::Mismatch { ranks, .. } | Self::Length { ranks, .. } => ranks,
            Self::Timeout { late, .. } => late,
        }
    }
}

fn brief(reason: impl Display) -> String {
    reason.to_string().chars().take(500).collect()
}
