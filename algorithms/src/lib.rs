//! CallKind algorithms, the primitives that they are written on, and reduction kernels.
//!
//! Programs use the `allhands` crate, which re-exports what is here.

mod element;
mod error;
pub mod op;
mod reducer;
mod signature;

pub use element::{Element, writable_bytes};
pub use error::{Error, Ranks, Result};
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use reducer::Reducer;
pub use signature::{CallKind, Name, Signature};
