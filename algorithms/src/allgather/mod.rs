//! Allgather algorithms.

mod ring;

pub use ring::ring;
