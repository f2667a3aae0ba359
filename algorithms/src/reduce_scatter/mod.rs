//! Reduce-scatter algorithms.

mod direct;

pub use direct::direct;
