//! Counters, and operations that wait for them, after the triggered operations of Portals 4.

use std::pin::Pin;
use std::task::{self, Poll, Waker, ready};

use parking_lot::Mutex;
use pin_project::pin_project;

use super::{CallState, Context};
use crate::Result;

/// Counts completions within one call. What is counted before anything waits for it still counts,
/// and a counter outlives its triggers, since they borrow it.
pub struct Counter<'a> {
    call: &'a CallState<'a>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    count: usize,
    /// The triggers that are polled only when woken, with their thresholds.
    branches: Vec<(usize, Waker)>,
}

impl<'a> Context<'a> {
    /// A new counter, at zero.
    pub fn counter(self) -> Counter<'a> {
        Counter { call: self.state, tally: Mutex::default() }
    }
}

impl Counter<'_> {
    /// The count so far.
    pub fn get(&self) -> usize {
        self.tally.lock().count
    }

    /// Adds to the count, from within the call, and so releases the triggers that it reaches.
    pub fn add(&self, amount: usize) {
        let mut tally = self.tally.lock();
        tally.count += amount;
        let count = tally.count;
        let due: Vec<_> =
            tally.branches.extract_if(.., |(threshold, _)| *threshold <= count).collect();
        drop(tally);
        due.into_iter().for_each(|(_, waker)| waker.wake());
        self.call.stir();
    }

    fn poll_reached(&self, threshold: usize, waker: &Waker) -> Poll<()> {
        let mut tally = self.tally.lock();
        if tally.count >= threshold {
            return Poll::Ready(());
        }
        if let Some(waker) = self.call.branch(waker)
            && !tally
                .branches
                .iter()
                .any(|(known, branch)| *known == threshold && branch.will_wake(waker))
        {
            tally.branches.push((threshold, waker.clone()));
        }
        Poll::Pending
    }
}

/// Ties any primitive, or any future made of primitives, to counters.
pub trait Trigger<T>: Future<Output = Result<T>> + Sized {
    /// Holds this back until `counter` has reached `threshold`.
    fn after<'c>(self, counter: &'c Counter<'c>, threshold: usize) -> Triggered<'c, Self> {
        Triggered { operation: self, gate: Some((counter, threshold)) }
    }

    /// Adds one to `counter` when this succeeds.
    fn counted<'c>(self, counter: &'c Counter<'c>) -> Counted<'c, Self> {
        Counted { operation: self, counter }
    }
}

impl<T, F: Future<Output = Result<T>>> Trigger<T> for F {}

/// The future of [`Trigger::after`].
#[pin_project]
#[must_use = "a trigger does nothing unless it is polled"]
pub struct Triggered<'c, F> {
    #[pin]
    operation: F,
    /// `None` once it has opened.
    gate: Option<(&'c Counter<'c>, usize)>,
}

impl<F: Future> Future for Triggered<'_, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        if let Some((counter, threshold)) = *this.gate {
            ready!(counter.poll_reached(threshold, cx.waker()));
            *this.gate = None;
        }
        this.operation.poll(cx)
    }
}

/// The future of [`Trigger::counted`].
#[pin_project]
#[must_use = "a trigger does nothing unless it is polled"]
pub struct Counted<'c, F> {
    #[pin]
    operation: F,
    counter: &'c Counter<'c>,
}

impl<T, F: Future<Output = Result<T>>> Future for Counted<'_, F> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<T>> {
        let this = self.project();
        this.operation.poll(cx).map_ok(|value| {
            this.counter.add(1);
            value
        })
    }
}
