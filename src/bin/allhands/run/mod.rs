//! `allhands run`: the launcher for one machine.
//!
//! It is two processes, so that one can clean up when the other is killed. The *front* is the one
//! that the user started, and only passes on signals. Its child, the *keeper*, starts the ranks,
//! relays their output and adopts their orphans.
//!
//! The keeper and the ranks have a session of their own. So a Ctrl-C reaches each rank once, by
//! way of the front, and rank 0 may read the terminal without being its foreground job.

mod failure;
mod family;
mod front;
mod keeper;
mod lines;
mod ranks;
mod relay;
mod signals;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rustix::process::{Pid, getpid};

/// Runs a program as several ranks on this machine.
///
/// The ranks' output is passed on in whole lines, and rank 0 gets the input. Ctrl-C is passed on
/// too, and a second one kills the job. When a rank fails, the others are ended and the command
/// exits with that rank's status.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The number of ranks
    #[arg(short = 'n', long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    ranks: u32,

    /// Start each line of output with its rank, as in "[2] "
    #[arg(long)]
    tag: bool,

    /// Let the other ranks run on when one fails
    #[arg(long)]
    keep_going: bool,

    /// The program that each rank runs, then its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Runs the job. The process must not have started a thread.
pub(crate) fn main(args: &Args) -> Result<ExitCode> {
    let signals = signals::Signals::block();
    let front = getpid();
    let strangers = family::children()?;
    family::adopt_orphans()?;
    // SAFETY: the process has one thread, so the child inherits no lock that another one holds.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()).context("cannot start the job"),
        forked => match Pid::from_raw(forked) {
            Some(keeper) => front::serve(keeper, &signals, &strangers),
            None => keeper::serve(args, front, &signals),
        },
    }
}
