//! Nonblocking calls.
//!
//! A request is polled once where it is made. If that does not finish it, it becomes a [`Job`] that
//! whoever awaits it polls directly, and that the engine adopts when nobody does. So a request that
//! is awaited at once costs no task and no second thread.

mod in_flight;
mod job;
mod unattended;

use std::fmt;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use allhands_transports::net::Origin;
use pin_project::pin_project;

pub(crate) use self::in_flight::InFlight;
use self::job::{Job, Outcome, attempt};
pub(crate) use self::unattended::Unattended;
use crate::blocking::block_on;
use crate::ladder::Poller;
use crate::{Collective, Communicator, Error, Result};

/// A collective that goes on by itself, and the `T` that it ends with.
///
/// Requests can be awaited in any order. If the closure or the operator of one panics, so does
/// whoever awaits it.
///
/// # Cancel safety
/// Dropping a request detaches it, as with a `JoinHandle`: the call still finishes.
#[pin_project]
#[must_use = "a request's result says whether the call succeeded"]
pub struct Request<T>(State<T>);

enum State<T> {
    /// `None` once the outcome has been taken.
    Finished(Option<Outcome<T>>),
    Running(Claim<T>),
}

/// The caller's hold on a job. Without it, the job is the engine's.
struct Claim<T> {
    job: Arc<Job<T>>,
    detach: fn(&Arc<Job<T>>),
    /// A forked child must not touch the job, whose lock it may have inherited held.
    origin: Origin,
}

impl<T> Drop for Claim<T> {
    fn drop(&mut self) {
        if self.origin.is_forked_child() {
            std::mem::forget(self.job.clone());
        } else {
            (self.detach)(&self.job);
        }
    }
}

#[cold]
fn inherited<T>() -> Outcome<T> {
    Ok(Err(Error::invalid(
        "a request cannot run in a forked child: expected the rank's own process",
    )))
}

impl<T: Send + 'static> Request<T> {
    /// Starts `call`, which moves about `bytes`.
    pub(crate) fn start(
        world: &Communicator,
        bytes: usize,
        mut call: Collective<'static, T>,
    ) -> Self {
        match Poller::Glance.poll_once(|cx| attempt(&mut call, cx)) {
            Poll::Ready(outcome) => Self(State::Finished(Some(outcome))),
            Poll::Pending if world.engine().is_inherited() => {
                Self(State::Finished(Some(inherited())))
            }
            Poll::Pending => Self(State::Running(Claim {
                job: Job::start(world, bytes, call),
                detach: Job::detach,
                origin: world.engine().origin,
            })),
        }
    }

    /// Whether the call has ended, so that awaiting it would not wait.
    pub fn is_finished(&self) -> bool {
        match &self.0 {
            State::Finished(_) => true,
            State::Running(claim) => claim.origin.is_forked_child() || claim.job.is_finished(),
        }
    }

    /// Blocks this thread until the call has ended.
    ///
    /// # Errors
    /// Those of the call, and [those of blocking](crate::blocking#inside-a-runtime).
    pub fn wait(self) -> Result<T> {
        let engine = match &self.0 {
            State::Running(claim) if !claim.origin.is_forked_child() => claim.job.engine(),
            _ => None,
        };
        match engine {
            Some(engine) => engine.allow_blocking(|| block_on(self)),
            None => block_on(self),
        }
    }
}

impl<T: Send + 'static> Future for Request<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let state = self.project().0;
        let outcome = match state {
            State::Finished(outcome) => {
                outcome.take().expect("a request was polled after it finished")
            }
            State::Running(claim) if claim.origin.is_forked_child() => inherited(),
            State::Running(claim) => std::task::ready!(claim.job.poll_as_waiter(cx)),
        };
        *state = State::Finished(None);
        Poll::Ready(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl<T: Send + 'static> fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("is_finished", &self.is_finished()).finish()
    }
}
