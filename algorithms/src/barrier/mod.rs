//! Barrier algorithms.

mod direct;
mod dissemination;
mod hypercube;

pub use direct::direct;
pub use dissemination::dissemination;
pub use hypercube::hypercube;
