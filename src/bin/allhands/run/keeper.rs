//! The ranks' parent: it decides when the job ends, and with what status.

use std::io::{PipeWriter, Write};
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, setsid};

use super::failure::Failure;
use super::ranks::Ranks;
use super::relay::Relay;
use super::signals::{FRONT_DIED, INTERRUPTS, Signals};
use super::{Args, family};

/// How long ranks have to report a peer's failure before they get `SIGTERM`.
const TIME_TO_REPORT: Duration = Duration::from_millis(500);
/// How long they then have before `SIGKILL`.
const TIME_TO_EXIT: Duration = Duration::from_secs(2);
/// Interrupts this close together count as one: `timeout` signals its child and then its group.
const ECHO: Duration = Duration::from_millis(100);

/// Runs the job to its end. If this fails half-way, the front sweeps up.
pub(super) fn serve(args: &Args, front: Pid, signals: &Signals) -> Result<ExitCode> {
    setsid().context("cannot start a session")?;
    family::follow(front, FRONT_DIED).context("the launcher was killed")?;
    family::adopt_orphans()?;
    let (ranks, sources) = Ranks::start(args, signals)?;
    let (relay, notes) = Relay::start(sources)?;

    let keep_going = args.keep_going;
    let mut job = Job { ranks, notes, keep_going, culprit: None, interrupted: None, next: None };
    let ending = job.supervise(signals);
    family::sweep(&[])?;
    if ending == Ending::Abandoned {
        return Ok(ExitCode::FAILURE);
    }
    // Only a stalled reader can hold things up now, and a signal should end that wait.
    signals.unblock();
    let code = job.conclude();
    relay.finish()?;
    Ok(code)
}

#[derive(PartialEq)]
enum Ending {
    Finished,
    /// The front is dead, so nobody waits for the output or the status.
    Abandoned,
}

struct Job {
    ranks: Ranks,
    /// The launcher's own lines, which take their turn with the ranks' errors.
    notes: PipeWriter,
    keep_going: bool,
    culprit: Option<Failure>,
    interrupted: Option<Instant>,
    /// The signal that the ranks get next if they are still running, and when.
    next: Option<(Signal, Instant)>,
}

impl Job {
    fn supervise(&mut self, signals: &Signals) -> Ending {
        while self.ranks.any_running() {
            let Some(arrival) = signals.next(self.next.map(|(_, due)| due)) else {
                self.escalate();
                continue;
            };
            match arrival.signal {
                FRONT_DIED => return Ending::Abandoned,
                Signal::CHILD => {
                    for (rank, status) in self.ranks.reap(arrival.sender) {
                        self.handle_exit(rank, status);
                    }
                }
                signal if INTERRUPTS.contains(&signal) => self.handle_interrupt(signal),
                signal => self.ranks.signal(signal),
            }
        }
        Ending::Finished
    }

    fn handle_exit(&mut self, rank: u32, status: ExitStatus) {
        if status.success() {
            return;
        }
        let failure = Failure { rank, status, seen: Instant::now() };
        if self.keep_going {
            self.report(&failure);
        } else if self.culprit.is_none() && self.interrupted.is_none() {
            self.next = Some((Signal::TERM, failure.seen + TIME_TO_REPORT));
        }
        if self.culprit.as_ref().is_none_or(|culprit| failure.explains(culprit)) {
            self.culprit = Some(failure);
        }
    }

    fn handle_interrupt(&mut self, signal: Signal) {
        match self.interrupted {
            None => {
                self.interrupted = Some(Instant::now());
                self.ranks.signal(signal);
            }
            Some(first) if first.elapsed() < ECHO => {}
            Some(_) => self.ranks.signal(Signal::KILL),
        }
    }

    fn escalate(&mut self) {
        let now = Instant::now();
        if let Some((signal, _)) = self.next.take_if(|(_, due)| *due <= now) {
            self.ranks.signal(signal);
            self.next = (signal != Signal::KILL).then_some((Signal::KILL, now + TIME_TO_EXIT));
        }
    }

    /// Names a failed rank, unless it is the user who ended it.
    fn report(&self, failure: &Failure) {
        let on_request = self.interrupted.is_some_and(|since| since <= failure.seen);
        if !on_request && !failure.is_closed_pipe() {
            // With stderr closed, the exit code still tells of the failure.
            _ = writeln!(&self.notes, "allhands: {failure}");
        }
    }

    /// Names the culprit below the errors of the ranks that followed it, and closes the notes.
    fn conclude(self) -> ExitCode {
        let Some(culprit) = &self.culprit else { return ExitCode::SUCCESS };
        if !self.keep_going {
            self.report(culprit);
        }
        family::exit_code(culprit.status)
    }
}
