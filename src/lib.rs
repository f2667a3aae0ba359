//! Async collectives over RDMA, shared memory and TCP.

pub use allhands_algorithms::{Error, Result};
