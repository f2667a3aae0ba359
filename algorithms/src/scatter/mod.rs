//! Scatter algorithms.

mod binomial;
mod direct;

pub use binomial::binomial;
pub use direct::direct;
