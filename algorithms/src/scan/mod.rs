//! Scan algorithms.

mod chain;
mod recursive_doubling;

pub use chain::chain;
pub use recursive_doubling::recursive_doubling;
