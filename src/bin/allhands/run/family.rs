//! Keeps track of every descendant of this process, so that none outlives it.

use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};
use std::{fs, io};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, getppid, kill_process, set_child_subreaper,
    set_parent_process_death_signal, waitpid,
};

/// Makes this process the parent of any descendant whose own parent exits.
pub(super) fn adopt_orphans() -> Result<()> {
    set_child_subreaper(Some(getpid())).context("cannot become a subreaper")
}

/// Asks for `signal` when `parent` dies, and fails if it has already. Async-signal-safe.
pub(super) fn follow(parent: Pid, signal: Signal) -> io::Result<()> {
    set_parent_process_death_signal(Some(signal))?;
    if getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
}

/// The main thread's children, living or not yet reaped.
pub(super) fn children() -> Result<Vec<Pid>> {
    let path = "/proc/thread-self/children";
    let list = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    Ok(list.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect())
}

/// Reaps `child`, or any child, if it has exited.
pub(super) fn reap(child: Option<Pid>) -> Option<(Pid, ExitStatus)> {
    let reaped = match child {
        Some(_) => waitpid(child, WaitOptions::NOHANG),
        None => rustix::process::wait(WaitOptions::NOHANG),
    };
    let (pid, status) = reaped.ok()??;
    Some((pid, ExitStatus::from_raw(status.as_raw())))
}

/// Kills and reaps all descendants, a generation at a time, except the children in `spared`.
///
/// Only unreaped children are signalled, and their ids cannot have passed to other processes.
pub(super) fn sweep(spared: &[Pid]) -> Result<()> {
    loop {
        let mut killed = children()?;
        killed.retain(|&pid| !spared.contains(&pid) && kill_process(pid, Signal::KILL).is_ok());
        if killed.is_empty() {
            return Ok(());
        }
        for pid in killed {
            waitpid(Some(pid), WaitOptions::empty()).context("cannot reap a child")?;
        }
    }
}

/// The code by which a shell would report `status`.
pub(super) fn exit_code(status: ExitStatus) -> process::ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.map_or(process::ExitCode::FAILURE, |code| (code as u8).into())
}
