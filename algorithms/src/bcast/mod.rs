//! Broadcast algorithms.

mod knomial;

pub use knomial::knomial;
