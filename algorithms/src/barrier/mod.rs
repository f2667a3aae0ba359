//! Barrier algorithms.

mod dissemination;
mod hypercube;

pub use dissemination::dissemination;
pub use hypercube::hypercube;
