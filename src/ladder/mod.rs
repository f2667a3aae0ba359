//! How a call waits: it spins, then yields to its executor, then sleeps until the engine wakes it.

mod cpu;
mod thread;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use allhands_algorithms::CallState;
use allhands_transports::{Pause, Sweep};
use tracing::level_filters::LevelFilter;
use tracing::{Level, Span};

pub(crate) use self::cpu::SharedCore;
pub(crate) use self::thread::{Poller, yield_to_runtime};
use crate::call::Begun;

/// How long one poll may work.
const SLICE: Duration = Duration::from_micros(100);
/// How long a call spins before it first yields.
const SPIN: Duration = Duration::from_micros(20);
/// How long, and through how many sweeps, a call yields before it sleeps.
const WAKEFUL: Duration = Duration::from_millis(1);
const WAKEFUL_SWEEPS: u32 = 256;
/// How often a spinning call sweeps between looks at the clock.
const TRIES: u32 = 32;
/// A poll looks at the clock only after this many passes, so that a small call never does.
const FREE_PASSES: u32 = 1;
/// Where there is no real clock, a poll works for this many passes.
const PASSES_PER_SLICE: u32 = 32;

/// What suits the way that ranks share cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// Each has its own.
    Spin,
    /// They outnumber the cores, so a waiting rank gives up its core.
    Crowded,
    /// They may share a thread and a virtual clock, so a waiting rank sleeps at once.
    Park,
}

/// Polls a call's algorithm, and reads its links while it waits.
///
/// The error is boxed, which spares success the copying of an error's bytes.
pub(crate) struct Ladder<'a, F> {
    algorithm: Pin<&'a mut F>,
    climber: Climber<'a>,
    /// Not a `Box`, whose drop would not be inlined, and so would cost untraced calls too.
    span: Option<Arc<Span>>,
}

/// The part of a ladder that is the same for every algorithm.
struct Climber<'a> {
    call: &'a Begun,
    state: &'a CallState<'a>,
    /// Most small calls never wait, and so never need one.
    rung: Option<Rung>,
}

/// How long a call has waited.
struct Rung {
    pace: Pace,
    /// When it first found nothing to do, and how many sweeps it has made since.
    idle: Option<(Instant, u32)>,
    /// When the last poll paused it.
    paused: Option<Instant>,
    /// It has followed a watcher, and nothing has come of that.
    has_followed: bool,
    slice: Slice,
}

/// How long one poll has worked.
#[derive(Default)]
struct Slice {
    began: Option<Instant>,
    passes: u32,
}

impl Slice {
    fn is_over(&mut self, pace: Pace) -> bool {
        self.passes += 1;
        if pace == Pace::Park {
            return self.passes > PASSES_PER_SLICE;
        }
        self.passes > FREE_PASSES && {
            let now = Instant::now();
            now - *self.began.get_or_insert(now) >= SLICE
        }
    }
}

impl Rung {
    fn new(pace: Pace) -> Self {
        Self { pace, idle: None, paused: None, has_followed: false, slice: Slice::default() }
    }

    /// Sweeps until the call can go on, or must pause.
    fn wait(&mut self, call: &CallState<'_>, poller: Poller, waker: &Waker) -> Option<Pause> {
        let counted = call.take_counted();
        loop {
            let shares_core = self.pace == Pace::Crowded || cpu::is_contended();
            let tries = if self.pace == Pace::Park || shares_core || counted { 1 } else { TRIES };
            let mut found = Sweep::Again;
            let pause = call.operation().sweep(waker, tries, |swept| {
                found = if counted { Sweep::Again } else { swept };
                self.decide(found, poller)
            });
            // A watcher first lets this thread's other calls have their turn.
            let is_idle = match found {
                Sweep::Shared => self.idle.is_some_and(|(_, sweeps)| sweeps > 1),
                found => found == Sweep::Quiet,
            };
            if is_idle && (pause == Some(Pause::Yield) || (pause.is_none() && shares_core)) {
                cpu::offer(self.pace);
            }
            if pause.is_some() || found == Sweep::Again {
                return pause;
            }
        }
    }

    /// Whether to return `Pending` after a sweep, and how to be woken then.
    #[inline]
    fn decide(&mut self, found: Sweep, poller: Poller) -> Option<Pause> {
        match found {
            Sweep::Again | Sweep::Helped => {
                (self.idle, self.has_followed) = (None, false);
                (self.slice.is_over(self.pace) || found == Sweep::Helped).then_some(Pause::Yield)
            }
            _ if self.pace == Pace::Park => Some(Pause::Sleep),
            // A follower that is polled for no reason of its own may share a task with the watcher,
            // as in `select!`, and that task need not poll the watcher again.
            Sweep::Watched if poller == Poller::Executor && !self.has_followed => {
                self.has_followed = true;
                Some(Pause::Follow)
            }
            _ => {
                let now = Instant::now();
                let (since, sweeps) = self.idle.get_or_insert((now, 0));
                *sweeps += 1;
                let idle = now - *since;
                if idle >= WAKEFUL && *sweeps >= WAKEFUL_SWEEPS {
                    Some(Pause::Sleep)
                } else {
                    let is_shared = found == Sweep::Shared || self.has_followed;
                    (idle >= SPIN || is_shared).then_some(Pause::Yield)
                }
            }
        }
    }

    fn pause(&mut self, pause: Pause, poller: Poller, cx: &mut Context<'_>) {
        self.paused = Some(self.now());
        thread::end_turn();
        match (pause, poller) {
            (Pause::Yield, Poller::Executor) => yield_to_runtime(cx),
            (Pause::Yield, _) => cx.waker().wake_by_ref(),
            _ => {}
        }
    }

    fn resume(&mut self, call: &CallState<'_>, waker: &Waker) {
        self.slice = Slice::default();
        if let Some(paused) = self.paused.take() {
            call.operation().resume(waker, self.now().saturating_duration_since(paused));
        }
    }

    fn now(&self) -> Instant {
        if self.pace == Pace::Park {
            tokio::time::Instant::now().into_std()
        } else {
            Instant::now()
        }
    }
}

impl Climber<'_> {
    /// Whether a poll must begin with [`prepare`](Self::prepare).
    #[inline(always)]
    fn needs_preparing(&self) -> bool {
        self.rung.is_some() || thread::is_look_due() || Level::DEBUG <= LevelFilter::current()
    }

    /// Starts a fresh call's `span`, or resumes a paused call. A fresh one may have to give the thread
    /// back first.
    #[inline(never)]
    fn prepare(&mut self, span: &mut Option<Arc<Span>>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(rung) = &mut self.rung {
            rung.resume(self.state, cx.waker());
            return Poll::Ready(());
        }
        let pace = self.call.pace();
        (self.rung, *span) = (Some(Rung::new(pace)), self.call.span().map(Arc::new));
        if thread::is_turn_over() && pace != Pace::Park {
            yield_to_runtime(cx);
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// Ready once the algorithm is worth polling again.
    #[inline(never)]
    fn wait(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let rung = self.rung.get_or_insert_with(|| Rung::new(self.call.pace()));
        let poller = Poller::current();
        if poller != Poller::Glance {
            let Some(pause) = rung.wait(self.state, poller, cx.waker()) else {
                return Poll::Ready(());
            };
            rung.pause(pause, poller, cx);
        }
        Poll::Pending
    }
}

impl<'a, F> Ladder<'a, F> {
    #[inline]
    pub(crate) fn new(
        call: &'a Begun,
        state: &'a CallState<'a>,
        algorithm: Pin<&'a mut F>,
    ) -> Self {
        Self { algorithm, climber: Climber { call, state, rung: None }, span: None }
    }
}

impl<T, E, F: Future<Output = Result<T, E>>> Future for Ladder<'_, F> {
    type Output = Result<T, Box<E>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { algorithm, climber, span } = self.get_mut();
        let mut _entered = None;
        if climber.needs_preparing() {
            ready!(climber.prepare(span, cx));
            _entered = span.as_deref().map(Span::enter);
        }
        climber.state.drive_with(cx.waker());
        loop {
            match algorithm.as_mut().poll(cx) {
                Poll::Ready(Ok(value)) => return Poll::Ready(Ok(value)),
                Poll::Ready(Err(error)) => return Poll::Ready(Err(Box::new(error))),
                Poll::Pending => ready!(climber.wait(cx)),
            }
        }
    }
}
