//! Moving one message. A small one goes eagerly against credit. Any other is offered, and then
//! flows in chunks as far as the receiver has granted.
//!
//! A transfer keeps no pointer to the caller's memory: each poll is given the buffer anew.

mod receiving;

use std::task::Poll;

pub use self::receiving::{Receiving, Sink, Visit};
use super::call::{Call, CallKey, Route, Wait};
use super::dispatch::{Drainer, read_count, read_grant};
use super::peer::{Peer, Receipt};
use super::{Branch, Endpoint};
use crate::frame::violation;
use crate::{Fault, Kind, Landing, Limits, Rank};

pub(super) type Step<T = ()> = Result<T, Box<Fault>>;

/// What both ends of a transfer keep.
#[derive(Debug)]
pub struct Progress {
    pub(super) route: Route,
    /// Its place among the call's waits, once it has had to wait.
    pub(super) ticket: Option<u32>,
    /// The peer may know of the transfer, so it cannot be dropped unnoticed.
    pub(super) opened: bool,
    /// A reply is awaited, and may overwrite the bytes once sent, so no link can use them in place.
    is_swap: bool,
    /// Bytes sent or received.
    done: usize,
    granted: Option<usize>,
    /// The last frame that must depart before the transfer is over.
    pub(super) receipt: Receipt,
    awaited_receipt: Receipt,
}

impl Progress {
    #[inline]
    pub(super) fn new(route: Route) -> Self {
        let (receipt, awaited_receipt) = Default::default();
        Self {
            route,
            ticket: None,
            opened: false,
            is_swap: false,
            done: 0,
            granted: None,
            receipt,
            awaited_receipt,
        }
    }

    /// Whether it has been polled and has not finished.
    #[inline]
    pub fn is_under_way(&self) -> bool {
        self.ticket.is_some()
    }

    /// Posts a whole message, as a `Swap` or as an `Eager` that has been paid for.
    fn send_whole(&mut self, call: &mut Call, peer: &mut Peer, kind: Kind, data: &[u8]) {
        let receipt = self.post(call, peer, kind, data, None);
        self.note_sent_whole(call, peer, data.len(), receipt);
    }

    #[inline(always)]
    pub(super) fn note_sent_whole(
        &mut self,
        call: &mut Call,
        peer: &mut Peer,
        length: usize,
        receipt: Receipt,
    ) {
        (self.done, self.granted, self.receipt) = (length, Some(length), receipt);
        (self.opened, call.moved) = (true, true);
        peer.traffic.messages += 1;
        peer.traffic.sent += length as u64;
    }

    fn post(
        &self,
        call: &Call,
        peer: &mut Peer,
        kind: Kind,
        data: &[u8],
        landing: Option<Landing>,
    ) -> Receipt {
        let regions = if self.is_swap { &[][..] } else { &call.regions };
        peer.post_from(regions, &call.header(self.route.step, kind), data, landing)
    }
}

/// The sending end of one message.
#[derive(Debug)]
pub struct Sending {
    pub(super) progress: Progress,
    answered: usize,
    /// How far the message may run ahead of its answers.
    window: usize,
    /// Where the receiver would have the message's first byte written.
    landing: Option<Landing>,
}

impl Sending {
    /// A message to `peer`, which is a rank of the job.
    #[inline]
    pub fn new(peer: Rank, step: u16) -> Self {
        Self {
            progress: Progress::new(Route { peer, step, outgoing: true }),
            answered: 0,
            window: 0,
            landing: None,
        }
    }

    /// Says that the call waits for as long a message in return, which may overwrite the bytes that
    /// have been [`sent`](Self::sent).
    #[inline]
    pub fn mark_as_swap(&mut self) {
        self.progress.is_swap = true;
    }

    /// How many leading bytes have been sent.
    #[inline]
    pub fn sent(&self) -> usize {
        self.progress.done
    }
}

/// What a transfer did with the frame that it was shown.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Left,
    Consumed,
    Answered,
}

/// Why a transfer cannot use a frame.
enum Refusal {
    Length(usize),
    Protocol(std::io::Error),
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::Protocol(error)
    }
}

impl Endpoint {
    /// Sends the next piece of `data`, and returns whether that was all.
    #[inline]
    pub(super) fn send_some(
        &mut self,
        key: CallKey,
        sending: &mut Sending,
        data: &[u8],
    ) -> Step<bool> {
        let Sending { progress, window, landing, .. } = sending;
        let to = progress.route.peer;
        if !progress.opened {
            if self.peers.get(to).link.is_none() {
                return Ok(false);
            }
            self.open_send(key, progress, data);
        }
        while progress
            .granted
            .is_none_or(|granted| granted == progress.done && granted < data.len())
        {
            let mut granted = None;
            let read = |kind, payload: &mut [u8]| {
                if kind != Kind::Ready {
                    return Ok(Verdict::Left);
                }
                let (count, place) = read_grant(payload)?;
                (granted, *landing) = (Some(count), place);
                Ok(Verdict::Consumed)
            };
            self.take(key, progress, data.len(), read)?;
            let Some(granted) = granted else { return Ok(false) };
            *window = granted;
            progress.granted = Some(granted.clamp(progress.done, data.len()));
        }
        let peer = self.peers.get(to);
        let end = progress.granted.unwrap_or(0).min(progress.done + peer.limits.chunk);
        // One frame in the outbox is enough to keep this transfer's place in the queue.
        let may_post = !peer.is_backed_up() || peer.has_departed(progress.receipt);
        if end > progress.done && may_post && peer.link.is_some() {
            let call = &mut self.calls[key.0];
            let landing = landing.map(|start| Landing {
                offset: start.offset.wrapping_add(progress.done as u64),
                ..start
            });
            let chunk = &data[progress.done..end];
            progress.receipt = progress.post(call, peer, Kind::Chunk, chunk, landing);
            peer.traffic.sent += chunk.len() as u64;
            progress.done = end;
            (call.stirred, call.moved) = (true, true);
        }
        Ok(progress.done == data.len())
    }

    #[inline]
    fn open_send(&mut self, key: CallKey, progress: &mut Progress, data: &[u8]) {
        let Route { peer: to, step, .. } = progress.route;
        let eager = data.len() <= self.peers.get(to).eager_limit && self.pay(key, to, data.len());
        let (peer, call) = (self.peers.get(to), &mut self.calls[key.0]);
        if eager {
            return progress.send_whole(call, peer, Kind::Eager, data);
        }
        // It costs the receiver hardly more than an offer would, and a call has only one out.
        if progress.is_swap && data.len() <= Limits::GRAIN {
            return progress.send_whole(call, peer, Kind::Swap, data);
        }
        peer.post(&call.header(step, Kind::Offer), &(data.len() as u64).to_le_bytes());
        peer.traffic.messages += 1;
        (progress.opened, call.moved) = (true, true);
    }

    /// Spends credit on a frame. A rank that only sends has to go looking for what came back.
    #[inline]
    pub(super) fn pay(&mut self, key: CallKey, to: Rank, length: usize) -> bool {
        self.peers.get(to).spend(length) || {
            self.drain(to, Some(Drainer { call: key, busy: true }));
            self.peers.get(to).spend(length)
        }
    }

    /// Sends the next piece of `data` and takes back the next answer. Returns whether that was all.
    pub(super) fn ask_some(
        &mut self,
        key: CallKey,
        sending: &mut Sending,
        data: &mut [u8],
    ) -> Step<bool> {
        if data.is_empty() {
            return self.send_some(key, sending, data);
        }
        let Sending { progress, answered, window, .. } = sending;
        let (sent, length, before) = (progress.done, data.len(), *answered);
        if sent == length && before == 0 {
            self.await_briefly(key, progress.route.peer);
        }
        let overwrite = |kind, payload: &mut [u8]| {
            let count = match kind {
                Kind::Answer => payload.len(),
                Kind::Answered => read_count(payload)?,
                _ => return Ok(Verdict::Left),
            };
            let place = data[*answered..sent].get_mut(..count);
            let place = place.ok_or_else(|| violation("an answer to nothing"))?;
            if kind == Kind::Answer {
                place.copy_from_slice(payload);
            }
            *answered += count;
            Ok(Verdict::Consumed)
        };
        if sent > 0 && self.take(key, progress, length, overwrite)? {
            self.peers.get(progress.route.peer).traffic.received += (*answered - before) as u64;
            // An answer is also a grant.
            progress.granted =
                progress.granted.max(Some(answered.saturating_add(*window).min(length)));
        }
        if sent < length {
            self.send_some(key, sending, data)?;
        }
        Ok(sending.answered == length)
    }

    /// Spins a little for a frame from `peer`, if nothing else is to be done or waited for.
    fn await_briefly(&mut self, key: CallKey, peer: Rank) {
        let call = &self.calls[key.0];
        if self.is_alone()
            && call.inbox.is_empty()
            && call.waits.iter().all(|wait| wait.route.peer == peer)
            && let Some(link) = &mut self.peers.get(peer).link
        {
            link.await_briefly();
        }
    }

    /// Shows `visit` the route's oldest frame, and returns whether there was one and it was used.
    #[inline]
    fn take(
        &mut self,
        key: CallKey,
        progress: &mut Progress,
        length: usize,
        visit: impl FnOnce(Kind, &mut [u8]) -> Result<Verdict, Refusal>,
    ) -> Step<bool> {
        let route = progress.route;
        let (peer, call) = (self.peers.get(route.peer), &mut self.calls[key.0]);
        let answer = call.header(route.step, Kind::Answer);
        let early = call
            .inbox
            .iter()
            .position(|early| early.from == route.peer && route.carries(&early.header));
        let (kind, bytes, verdict);
        if let Some(at) = early {
            let arrival = &mut call.inbox[at];
            (kind, bytes) = (arrival.header.kind, arrival.payload.len());
            verdict = visit(kind, &mut arrival.payload);
            if let Ok(verdict @ (Verdict::Consumed | Verdict::Answered)) = verdict
                && let Some(arrival) = call.inbox.remove(at)
            {
                if verdict == Verdict::Answered {
                    progress.receipt = peer.post(&answer, &arrival.payload);
                }
                self.settle(&arrival);
            }
        } else {
            peer.attended = true;
            // A broken link or another call's frame is left for the sweep that follows.
            let Some(link) = &mut peer.link else { return Ok(false) };
            let Ok(Some(frame)) = link.peek() else { return Ok(false) };
            let header = &frame.header;
            if !call.owns(header) || !route.carries(header) {
                return Ok(false);
            }
            (kind, bytes) = (header.kind, frame.payload.len());
            verdict = visit(kind, frame.payload);
            match verdict {
                Ok(Verdict::Consumed) => link.advance(),
                Ok(Verdict::Answered) => progress.receipt = peer.turn_back(&answer),
                _ => {}
            }
            if let Ok(Verdict::Consumed | Verdict::Answered) = verdict {
                peer.passed_over = false;
                if kind.is_paid() {
                    peer.repay(bytes);
                }
            }
        }
        match verdict {
            Ok(Verdict::Left) => Ok(false),
            Ok(_) => {
                let call = &mut self.calls[key.0];
                (call.stirred, call.moved) = (true, true);
                if matches!(verdict, Ok(Verdict::Answered)) {
                    self.peers.get(route.peer).traffic.sent += bytes as u64;
                }
                Ok(true)
            }
            Err(refusal) => Err(self.refuse(key, route.peer, length, refusal)),
        }
    }

    #[cold]
    fn refuse(
        &mut self,
        key: CallKey,
        peer: Rank,
        expected: usize,
        refusal: Refusal,
    ) -> Box<Fault> {
        let fault = match refusal {
            Refusal::Length(sent) => {
                Fault::Length { ranks: [peer, self.rank], lengths: [sent, expected] }
            }
            Refusal::Protocol(error) => {
                self.lose(peer, &error);
                Fault::lost(peer, error)
            }
        };
        self.fail(key, fault.clone());
        Box::new(fault)
    }

    /// Runs one `step` of a transfer if it is the transfer's turn, and keeps the books around it.
    #[inline(never)]
    pub(super) fn poll_transfer<T: AsMut<Progress>>(
        &mut self,
        key: CallKey,
        transfer: &mut T,
        branch: Branch<'_>,
        step: impl FnOnce(&mut Self, &mut T) -> Step<bool>,
    ) -> Poll<Step> {
        let call = &mut self.calls[key.0];
        let Progress { route, ticket, .. } = *transfer.as_mut();
        let first = call.waits.iter().find(|wait| wait.route == route);
        let has_turn = first.is_none_or(|first| Some(first.ticket) == ticket);
        // Set apart so that the flag tells whether this very step achieved something.
        let was_stirred = std::mem::take(&mut call.stirred);
        let outcome = match call.fatal() {
            Some(fault) => Err(Box::new(fault.clone())),
            None if has_turn => step(self, transfer),
            None => Ok(false),
        };
        let progress = transfer.as_mut();
        let call = &mut self.calls[key.0];
        let advanced = call.stirred;
        call.stirred |= was_stirred;
        let outcome = match outcome {
            Ok(true) if self.has_sent(progress) => Ok(()),
            // A busy link is slow to report departures, and the peer may have had the frame long ago.
            Ok(true) if self.calls[key.0].ended_by(route.peer).is_some() => Ok(()),
            Err(fault) => Err(fault),
            Ok(_) => match self.obstacle(key, route.peer).filter(|_| has_turn && !advanced) {
                Some(fault) => Err(Box::new(fault)),
                None => {
                    self.wait(key, progress, branch);
                    return Poll::Pending;
                }
            },
        };
        self.conclude(key, progress, outcome.as_ref().err().map(|fault| &**fault));
        Poll::Ready(outcome)
    }

    #[inline]
    fn has_sent(&mut self, progress: &Progress) -> bool {
        let to = progress.route.peer;
        self.peers.get(to).has_departed(progress.receipt) || {
            self.flush(to);
            self.peers.get(to).has_departed(progress.receipt)
        }
    }

    /// Notes that the call needs the transfer's peer, and whom to wake.
    #[inline]
    pub(super) fn wait(&mut self, key: CallKey, progress: &mut Progress, branch: Branch<'_>) {
        if !self.has_sent(progress) && progress.awaited_receipt != progress.receipt {
            progress.awaited_receipt = progress.receipt;
            self.peers.get(progress.route.peer).stir_on_departure(progress.receipt, key);
        }
        let call = &mut self.calls[key.0];
        if progress.ticket.is_none() {
            call.tickets = call.tickets.wrapping_add(1);
            progress.ticket = Some(call.tickets);
            call.waits.push(Wait { route: progress.route, ticket: call.tickets });
            self.waiting.transfers += 1;
        }
        call.register(branch);
    }

    /// Takes a transfer off the books, whether it succeeded, failed or was dropped.
    #[inline]
    pub(super) fn conclude(
        &mut self,
        key: CallKey,
        progress: &mut Progress,
        fault: Option<&Fault>,
    ) {
        let call = &mut self.calls[key.0];
        if let Some(ticket) = progress.ticket.take() {
            call.waits.retain(|wait| wait.ticket != ticket);
            self.waiting.transfers -= 1;
            call.stirred |= !call.waits.is_empty();
        }
        progress.opened = false;
        if let Some(fault) = fault {
            call.trouble().reported = Some(fault.clone());
        }
        // Reading may have pulled a sleeper's frames off the descriptor that the engine watches.
        if self.waiting.has_sleepers() {
            self.drain(progress.route.peer, Some(Drainer { call: key, busy: true }));
        }
    }

    pub(super) fn abandon(&mut self, key: CallKey, progress: &mut Progress) {
        // A transfer is dropped when its sibling fails, and that fault is the one to pass on.
        if progress.opened {
            let reported = self.calls[key.0].trouble().reported.clone();
            let dropped = || Fault::cancelled(self.rank, "it dropped a transfer part-way");
            self.fail(key, reported.unwrap_or_else(dropped));
        }
        self.conclude(key, progress, None);
    }
}

impl AsMut<Progress> for Sending {
    #[inline]
    fn as_mut(&mut self) -> &mut Progress {
        &mut self.progress
    }
}
