//! How a call waits: it spins, then yields to its executor, then sleeps until the engine wakes it.

mod cpu;
mod thread;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use allhands_algorithms::CallState;
use allhands_transports::{Pause, Sweep};
use tracing::Span;

pub(crate) use self::thread::{Poller, yield_to_runtime};

/// How long one poll may work.
const SLICE: Duration = Duration::from_micros(100);
/// How long a call spins before it first yields.
const SPIN: Duration = Duration::from_micros(20);
/// How long, and through how many sweeps, a call yields before it sleeps.
const WAKEFUL: Duration = Duration::from_millis(1);
const WAKEFUL_SWEEPS: u32 = 64;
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
pub(crate) struct Ladder<'a, F> {
    algorithm: Pin<&'a mut F>,
    call: &'a CallState<'a>,
    /// Not a `Box`, whose drop would not be inlined, and so would cost untraced calls too.
    span: Option<Arc<Span>>,
    rung: Rung,
}

/// How long a call has waited.
struct Rung {
    pace: Pace,
    /// When it first found nothing to do, and how many sweeps it has made since.
    idle: Option<(Instant, u32)>,
    /// When the last poll paused it.
    paused: Option<Instant>,
    is_fresh: bool,
    /// It has followed a watcher, and nothing has come of that.
    has_followed: bool,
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
    /// Whether to return `Pending` after a sweep, and how to be woken then.
    #[inline]
    fn decide(&mut self, found: Sweep, slice: &mut Slice, poller: Poller) -> Option<Pause> {
        match found {
            Sweep::Again | Sweep::Helped => {
                (self.idle, self.has_followed) = (None, false);
                (slice.is_over(self.pace) || found == Sweep::Helped).then_some(Pause::Yield)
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

    fn resume(&self, call: &CallState<'_>, paused: Instant, waker: &Waker) {
        call.operation().resume(waker, self.now().saturating_duration_since(paused));
    }

    fn now(&self) -> Instant {
        if self.pace == Pace::Park {
            tokio::time::Instant::now().into_std()
        } else {
            Instant::now()
        }
    }
}

impl<'a, F> Ladder<'a, F> {
    #[inline]
    pub(crate) fn new(
        call: &'a CallState<'a>,
        pace: Pace,
        span: Option<Arc<Span>>,
        algorithm: Pin<&'a mut F>,
    ) -> Self {
        Self {
            algorithm,
            call,
            span,
            rung: Rung { pace, idle: None, paused: None, is_fresh: true, has_followed: false },
        }
    }
}

impl<T, E, F: Future<Output = Result<T, E>>> Future for Ladder<'_, F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.get_mut();
        let (call, rung, poller) = (this.call, &mut this.rung, Poller::current());
        if std::mem::take(&mut rung.is_fresh) {
            if poller == Poller::Executor && rung.pace != Pace::Park && thread::is_turn_over() {
                yield_to_runtime(cx);
                return Poll::Pending;
            }
        } else if let Some(paused) = rung.paused.take() {
            rung.resume(call, paused, cx.waker());
        }
        let _entered = this.span.as_ref().map(|span| span.enter());
        call.drive_with(cx.waker());
        let mut slice = Slice::default();
        loop {
            if let Poll::Ready(value) = this.algorithm.as_mut().poll(cx)? {
                return Poll::Ready(Ok(value));
            }
            if poller == Poller::Glance {
                return Poll::Pending;
            }
            if let Some(pause) = wait(call, rung, &mut slice, poller, cx.waker()) {
                rung.pause(pause, poller, cx);
                return Poll::Pending;
            }
        }
    }
}

/// Sweeps until the call can go on, or must pause.
fn wait(
    call: &CallState<'_>,
    rung: &mut Rung,
    slice: &mut Slice,
    poller: Poller,
    waker: &Waker,
) -> Option<Pause> {
    let counted = call.take_counted();
    loop {
        let shares_core = rung.pace == Pace::Crowded || cpu::is_contended();
        let tries = if rung.pace == Pace::Park || shares_core || counted { 1 } else { TRIES };
        let mut found = Sweep::Again;
        let pause = call.operation().sweep(waker, tries, |swept| {
            found = if counted { Sweep::Again } else { swept };
            rung.decide(found, slice, poller)
        });
        // A watcher first lets this thread's other calls have their turn.
        let is_idle = match found {
            Sweep::Shared => rung.idle.is_some_and(|(_, sweeps)| sweeps > 1),
            found => found == Sweep::Quiet,
        };
        if is_idle && (pause == Some(Pause::Yield) || (pause.is_none() && shares_core)) {
            cpu::offer(rung.pace);
        }
        if pause.is_some() || found == Sweep::Again {
            return pause;
        }
    }
}
