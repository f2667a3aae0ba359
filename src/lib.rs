//! Async collectives over RDMA, shared memory and TCP.

pub use allhands_algorithms::{Error, Result};

mod bootstrap;
pub mod config;
mod warn;

pub use bootstrap::Bootstrap;
pub use config::Config;
