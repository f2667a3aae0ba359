//! The links that move frames between ranks, and the protocol above them.
//!
//! Programs use the `allhands` crate. `docs/protocol.md` describes what travels on a link.

mod buffer;
pub mod bulk;
mod ending;
mod endpoint;
mod fault;
mod frame;
mod group;
mod link;
pub mod local;
mod memory;
pub mod net;
pub mod shm;
pub mod sim;
mod stores;
mod tcp;
#[cfg(feature = "verbs")]
pub mod verbs;

pub use buffer::{Buffer, Region};
pub use endpoint::*;
pub use fault::Fault;
pub use frame::{CallId, ContextId, Frame, Header, Kind, Tag};
pub use group::Group;
pub use link::{Fabric, Landing, Limits, Link, LinkKind, Miss, Sent, Turn};
pub use stores::Stores;

/// A rank's number in the whole job.
pub type Rank = usize;

/// The most ranks that one job can have.
pub const MAX_RANKS: usize = 1 << 20;
