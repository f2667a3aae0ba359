//! Tests of the `allhands` command, run as a user runs it.

mod info;
mod job;
mod run_ending;
mod run_output;
mod run_start;
mod tune;
