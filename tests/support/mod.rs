//! What the integration tests share. Each test binary uses a part of it.
#![allow(dead_code, unreachable_pub, unused_imports)]

pub mod hosts;
mod processes;

pub use processes::{DEADLINE, Ending, Launch, Program, Running, transports};
