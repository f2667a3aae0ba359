//! Alltoall algorithms.

mod bruck;
mod direct;
mod pairwise;

pub use bruck::bruck;
pub use direct::direct;
pub use pairwise::pairwise;
