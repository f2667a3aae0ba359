//! Collective algorithms, the primitives that they are written on, and reduction kernels.
//!
//! Programs use the `allhands` crate, which re-exports what is here.

pub mod allgather;
pub mod allreduce;
pub mod alltoall;
pub mod barrier;
mod basic;
pub mod bcast;
mod blocks;
mod call;
mod chain;
mod context;
mod element;
mod error;
pub mod gather;
mod hier;
mod join;
mod module;
pub mod op;
pub mod peers;
mod recycled;
pub mod reduce;
pub mod reduce_scatter;
mod reducer;
pub mod scan;
pub mod scatter;
mod scratch;
mod segments;
mod signature;
mod table;
mod team;
mod tuned;

pub use basic::Basic;
pub use blocks::{Blocks, disjoint};
pub use call::*;
pub use chain::{Chain, Next, Stage};
pub use context::{CallState, Context, Counted, Counter, Operand, Trigger, Triggered, View, both};
pub use element::{Element, writable_bytes};
pub use error::{Error, Ranks, Result};
pub use half::{bf16, f16};
pub use hier::Hier;
pub use join::{JOIN_WINDOW, join};
pub use module::{Component, Module, Offer, Plan};
pub use num_complex::Complex;
pub use recycled::Recycled;
pub use reducer::Reducer;
pub use signature::{CallKind, Name, Signature};
pub use table::{ALGORITHMS, Algorithm};
pub use team::{Placement, Team};
pub use tuned::{Rule, Rules, Size, Tuned, parse_bytes};
