//! An unfinished request, which its waiter and the engine take turns to poll.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::in_flight::Counted;
use super::unattended::{Adoptable, Visit};
use crate::engine::Engine;
use crate::{Collective, Communicator, Result};

/// A call's result, or its panic.
pub(super) type Outcome<T> = std::thread::Result<Result<T>>;

#[inline]
pub(super) fn attempt<T>(
    call: &mut Collective<'static, T>,
    cx: &mut Context<'_>,
) -> Poll<Outcome<T>> {
    match catch_unwind(AssertUnwindSafe(|| Pin::new(call).poll(cx))) {
        Ok(poll) => poll.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    }
}

pub(super) struct Job<T>(Mutex<State<T>>);

struct State<T> {
    running: Option<Running<T>>,
    outcome: Option<Outcome<T>>,
    waiter: Option<Waker>,
    /// The waiter has polled since the engine last looked.
    is_attended: bool,
    /// The number of the engine task that polls the job, if one does, and its waker once it has.
    adopter: Option<(u32, Option<Waker>)>,
    adoptions: u32,
}

struct Running<T> {
    call: Collective<'static, T>,
    counted: Counted,
}

impl<T> State<T> {
    fn advance(&mut self, cx: &mut Context<'_>) {
        if let Some(running) = &mut self.running
            && let Poll::Ready(outcome) = attempt(&mut running.call, cx)
        {
            (self.outcome, self.running) = (Some(outcome), None);
        }
    }
}

impl<T: Send + 'static> Job<T> {
    pub(super) fn start(
        world: &Communicator,
        bytes: usize,
        call: Collective<'static, T>,
    ) -> Arc<Self> {
        let job = Arc::new(Self(Mutex::new(State {
            running: Some(Running { call, counted: Counted::new(world) }),
            outcome: None,
            waiter: None,
            is_attended: false,
            adopter: None,
            adoptions: 0,
        })));
        world.engine().requests.add(Arc::downgrade(&job) as _, bytes);
        job
    }

    pub(super) fn is_finished(&self) -> bool {
        self.0.try_lock().is_some_and(|state| state.running.is_none())
    }

    pub(super) fn engine(&self) -> Option<Arc<Engine>> {
        self.0.lock().running.as_ref().map(|running| running.counted.engine().clone())
    }

    /// Polls the call on the waiter's own thread, taking it back from the engine if need be.
    pub(super) fn poll_as_waiter(self: &Arc<Self>, cx: &mut Context<'_>) -> Poll<Outcome<T>> {
        let mut state = self.0.lock();
        let adopter = state.adopter.take();
        if let (Some(running), None) = (&state.running, &state.waiter) {
            running.counted.engine().requests.note_awaited(adopter.is_none());
        }
        state.is_attended = true;
        state.advance(cx);
        if let Some((_, task)) = adopter {
            task.into_iter().for_each(Waker::wake);
            if let Some(running) = &state.running {
                running.counted.engine().requests.put_back(Arc::downgrade(self) as _);
            }
        }
        state.outcome.take().map_or_else(
            || {
                state.waiter = Some(cx.waker().clone());
                Poll::Pending
            },
            Poll::Ready,
        )
    }

    pub(super) fn detach(self: &Arc<Self>) {
        let mut state = self.0.lock();
        if state.adopter.is_none() {
            self.hand_to_engine(&mut state);
        }
    }

    fn hand_to_engine(self: &Arc<Self>, state: &mut State<T>) {
        let Some(running) = &state.running else { return };
        let (job, number) = (self.clone(), state.adoptions);
        running
            .counted
            .engine()
            .runtime()
            .spawn(poll_fn(move |cx| job.poll_as_adopter(number, cx)));
        (state.adopter, state.adoptions) = (Some((number, None)), number.wrapping_add(1));
    }

    fn poll_as_adopter(&self, number: u32, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.0.lock();
        match &mut state.adopter {
            Some((current, task)) if *current == number => {
                task.get_or_insert_with(|| cx.waker().clone())
            }
            _ => return Poll::Ready(()),
        };
        state.advance(cx);
        if state.running.is_some() {
            return Poll::Pending;
        }
        let waiter = state.waiter.take();
        drop(state);
        waiter.into_iter().for_each(Waker::wake);
        Poll::Ready(())
    }
}

impl<T: Send + 'static> Adoptable for Job<T> {
    fn visit(self: Arc<Self>, is_patient: bool) -> Visit {
        let Some(mut state) = self.0.try_lock() else { return Visit::Attended };
        if state.running.is_none() || state.adopter.is_some() {
            Visit::Settled
        } else if state.is_attended {
            state.is_attended = is_patient;
            Visit::Attended
        } else {
            self.hand_to_engine(&mut state);
            if state.waiter.is_none() { Visit::Neglected } else { Visit::Settled }
        }
    }
}
