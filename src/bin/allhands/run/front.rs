//! The process that the user sees: it stands for the job until the keeper exits.

use std::process::ExitCode;

use anyhow::Result;
use rustix::process::{Pid, Signal, getpid, kill_process};

use super::family;
use super::signals::Signals;

/// Passes signals to the keeper, and returns its exit code.
///
/// `strangers` are children from before an `exec`, such as the `tee` of a shell's `> >(tee log)`.
pub(super) fn serve(keeper: Pid, signals: &Signals, strangers: &[Pid]) -> Result<ExitCode> {
    loop {
        match signals.next(None).map(|arrival| arrival.signal) {
            Some(Signal::CHILD) => {
                if let Some((_, status)) = family::reap(Some(keeper)) {
                    family::sweep(strangers)?;
                    return Ok(family::exit_code(status));
                }
            }
            Some(Signal::TSTP) => {
                kill_process(keeper, Signal::TSTP)?;
                kill_process(getpid(), Signal::STOP)?;
            }
            Some(signal) => kill_process(keeper, signal)?,
            None => {}
        }
    }
}
