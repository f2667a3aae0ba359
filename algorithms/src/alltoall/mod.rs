//! Alltoall algorithms.

mod direct;

pub use direct::direct;
