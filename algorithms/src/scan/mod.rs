//! Scan algorithms.

mod chain;

pub use chain::chain;
