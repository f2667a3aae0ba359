//! Collective algorithms, the primitives that they are written on, and reduction kernels.
//!
//! Programs use the `allhands` crate, which re-exports what is here.

mod error;
mod reducer;
mod signature;

pub use error::{Error, Ranks, Result};
pub use reducer::Reducer;
pub use signature::{Collective, Name, Signature};
