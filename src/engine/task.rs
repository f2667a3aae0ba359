//! The engine's loop: it opens links, serves those that no call is reading, adopts requests that
//! nobody awaits, and watches stalls and deadlines.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread::{self, ThreadId};
use std::time::Duration;

use allhands_algorithms::{CallKind, Ranks, Signature};
use allhands_transports::{Attention, Fabric, Shared, Stalled};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep};

use super::departure::Departure;
use super::signals::Signals;
use crate::ladder::{self, Pace};
use crate::request::Unattended;
use crate::warn::warn;

/// The pause while requests may need adopting, or sleepers are served by polling.
const BRIEF: Duration = Duration::from_millis(1);
/// The time between reviews while calls are being made.
const REVIEW: Duration = Duration::from_millis(16);
/// The same, while they read every link themselves and have no deadlines.
const CALM: Duration = Duration::from_millis(64);
/// A review holds those calls up, so that pause is at least this many times as long as the review.
const CALM_PER_REVIEW: u32 = 256;
/// The time between reviews otherwise, and the longest.
const IDLE: Duration = Duration::from_millis(250);

pub(super) struct Task {
    shared: Arc<Shared>,
    fabric: Box<dyn Fabric>,
    requests: Arc<Unattended>,
    thread: Arc<Mutex<Option<ThreadId>>>,
    pace: Pace,
    lost_after: Duration,
    signals: Signals,
    last_review: Option<Instant>,
    /// How long after the last review the next one is due.
    interval: Duration,
    last_warning: Option<Instant>,
}

impl Task {
    pub(super) fn new(
        shared: Arc<Shared>,
        fabric: Box<dyn Fabric>,
        requests: Arc<Unattended>,
        thread: Arc<Mutex<Option<ThreadId>>>,
        pace: Pace,
        lost_after: Duration,
    ) -> Self {
        let signals = Signals::default();
        Self {
            shared,
            fabric,
            requests,
            thread,
            pace,
            lost_after,
            signals,
            last_review: None,
            interval: REVIEW,
            last_warning: None,
        }
    }

    pub(super) async fn run(mut self) {
        let mut timer = pin!(tokio::time::sleep(REVIEW));
        // Unconstrained, since a turn that is cut short would lose an edge.
        tokio::task::unconstrained(poll_fn(|cx| {
            self.turn(cx, timer.as_mut());
            Poll::<()>::Pending
        }))
        .await;
    }

    fn turn(&mut self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) {
        *self.thread.lock() = Some(thread::current().id());
        self.attach_links(cx);
        self.signals.acknowledge(cx);
        let (signalled, now) = (self.signals.take(), Instant::now());
        let expects_requests = self.requests.adopt(now, cx.waker());

        let mut endpoint = self.shared.lock();
        let wanted = endpoint.take_wanted(cx.waker());
        if !endpoint.is_dozing() {
            self.interval = self.interval.min(REVIEW);
        }
        let is_review = self.last_review.is_none_or(|last| now >= last + self.interval);
        let attention = endpoint.serve(&signalled, is_review, self.pace != Pace::Park, cx.waker());
        let mut stalled = Vec::new();
        if is_review {
            let review = endpoint.review(now.into_std());
            let until_due =
                review.due.map_or(IDLE, |due| due.saturating_duration_since(now.into_std()));
            self.last_review = Some(now);
            self.interval = match attention {
                _ if review.unfinished => BRIEF,
                Attention::Listen => until_due.clamp(REVIEW, IDLE),
                // Calls may have stopped just after the last review, so two long naps never meet.
                Attention::LongNap if !review.is_pressing && self.interval <= REVIEW => {
                    (now.elapsed() * CALM_PER_REVIEW).clamp(CALM, IDLE)
                }
                _ => REVIEW,
            };
            endpoint.set_dozing(self.interval > REVIEW);
            stalled = review.stalled;
        } else if attention != Attention::Listen {
            self.interval = self.interval.min(REVIEW);
            endpoint.set_dozing(false);
        }
        drop(endpoint);
        self.warn_of(&stalled, now);
        for peer in wanted {
            self.fabric.open(peer);
            cx.waker().wake_by_ref();
        }

        let mut is_brief = expects_requests || attention == Attention::BriefNap;
        match attention {
            Attention::Busy => ladder::yield_to_runtime(cx),
            // If the runtime cannot watch the links, polling them still serves.
            Attention::Listen => is_brief |= self.signals.listen(cx).is_err(),
            Attention::Nap | Attention::LongNap | Attention::BriefNap => self.signals.ignore(),
        }
        let next_review = self.last_review.unwrap_or(now) + self.interval;
        let wake_at = if is_brief { next_review.min(now + BRIEF) } else { next_review };
        if timer.deadline() != wake_at {
            timer.as_mut().reset(wake_at);
        }
        if timer.poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }

    fn attach_links(&mut self, cx: &mut Context<'_>) {
        while let Poll::Ready((peer, link)) = self.fabric.poll_link(cx) {
            let link = link.and_then(|link| self.signals.watch(peer, &*link).map(|()| link));
            self.shared.lock().attach(peer, link);
        }
    }

    /// One line, however many calls have stalled, and at most one a second.
    fn warn_of(&mut self, stalled: &[Stalled], now: Instant) {
        let [Stalled { tag, late, waited }, others @ ..] = stalled else { return };
        if self.last_warning.is_some_and(|last| now < last + Duration::from_secs(1)) {
            return;
        }
        self.last_warning = Some(now);
        let call = Signature::unpack(*tag, &Signature::new(CallKind::Custom));
        let more = match others.len() {
            0 => String::new(),
            count => format!(" ({count} more calls have stalled too)"),
        };
        warn(format_args!("{call} has waited {waited:.1?} for {}{more}", Ranks(late)));
    }
}

impl Drop for Task {
    /// If the user's runtime shuts down first, calls must fail, since nothing would wake them.
    fn drop(&mut self) {
        let reason = "the runtime of its progress engine has shut down";
        Departure::for_reason(&self.shared, reason, self.lost_after).wait();
    }
}
