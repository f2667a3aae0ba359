//! Allgather algorithms.

mod bruck;
mod direct;
mod ring;

pub use bruck::bruck;
pub use direct::direct;
pub use ring::ring;
