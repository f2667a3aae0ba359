//! Async collectives over RDMA, shared memory and TCP.
//!
//! Each process of a job is a *rank*. It gets a [`Communicator`] from [`init`], and makes the same
//! calls in the same order as the other ranks:
//!
//! ```
//! use allhands::op::Sum;
//!
//! #[tokio::main]
//! async fn main() -> allhands::Result<()> {
//!     let world = allhands::init().await?;
//!     let mut data = vec![1.0_f32; 1024];
//!     world.allreduce(&mut data, Sum).await?;
//!     assert_eq!(data[0], world.size() as f32);
//!     world.close().await
//! }
//! ```
//!
//! `allhands run -n 4 PROGRAM` starts four ranks on one machine. Every call is a [`Collective`]
//! future. A [`Request`] goes on without being polled, [`blocking`] needs no runtime, and
//! [`testing`] runs a whole job inside a test.

pub mod blocking;
mod bootstrap;
mod call;
mod collectives;
mod communicator;
pub mod component;
pub mod config;
mod connect;
mod engine;
mod groups;
mod keyed;
mod ladder;
mod messages;
pub mod openshmem;
mod parts;
mod recovery;
mod request;
mod stats;
pub mod testing;
mod warn;

pub use allhands_algorithms::{
    CallKind, Complex, Element, Error, Result, Signature, bf16, f16, op,
};
pub use allhands_transports::{Buffer, LinkKind};
pub use bootstrap::Bootstrap;
pub use call::Collective;
pub use collectives::{MAX_VALUE_BYTES, Value};
pub use communicator::Communicator;
pub use config::Config;
pub use connect::init;
pub use parts::{MixedParts, Parts, PartsIter};
pub use request::Request;
pub use stats::{PeerStats, Stats};

/// What collectives are written on, for use with [`Communicator::collective`].
pub mod primitives {
    pub use allhands_algorithms::{
        Context, Counted, Counter, Operand, Reducer, Team, Trigger, Triggered, View, both, join,
        peers,
    };
}
