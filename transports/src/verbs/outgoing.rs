//! The sending half of a link: stages frames, joins them into writes, and knows when there is room.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::counters::{self, Counter};
use super::envelope::Envelope;
use super::pool::{Half, Share};
use super::raw::{QueuePair, Span, Target, Write};
use super::ring::{MAX_FRAMES, News, REPORTS_PER_TURN, Ring, extent};
use crate::Region;
use crate::ending::violation;

/// The depth of the send queue.
pub(super) const MAX_WRITES: usize = MAX_FRAMES;

/// A point in the life of a link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Mark {
    /// The cost of all frames so far.
    cost: u64,
    /// The number of writes so far.
    writes: u64,
}

/// Where a frame's payload comes from.
#[derive(Clone, Copy)]
pub(super) enum Body<'a> {
    /// Copied into staging.
    Copied(&'a [u8]),
    /// Read by the device from where it is.
    Gathered(Span),
}

pub(super) struct Outgoing {
    ring: Ring,
    /// The start of the peer's ring.
    target: Target,
    /// Where the next frame goes, in both rings.
    position: usize,
    /// The writes that are held back.
    chain: Vec<Write>,
    /// The extent of the frames in them.
    held: usize,
    /// Whether the last of them ends in staging, right before `position`.
    may_join: bool,
    /// The regions that the device may still be reading, each until this many writes have completed.
    borrowed: VecDeque<(u64, Arc<Region>)>,

    /// Covers all that `push` has taken.
    taken: Mark,
    /// The signalled writes that have yet to complete.
    signalled: VecDeque<Mark>,
    /// The last of them that has. Up to here, staging and the send queue are free again.
    completed: Mark,
    /// The cost that the peer has given back. Up to here, its ring is free again.
    credited: u64,
}

impl Outgoing {
    pub(super) fn new(ring: Ring, target: Target) -> Self {
        Self {
            ring,
            target,
            position: 0,
            chain: Vec::new(),
            held: 0,
            may_join: false,
            borrowed: VecDeque::new(),
            taken: Mark::default(),
            signalled: VecDeque::new(),
            completed: Mark::default(),
            credited: 0,
        }
    }

    /// Whether a frame of this many bytes fits, and with it a write that places its data.
    #[inline]
    pub(super) fn has_room(&self, frame: usize) -> bool {
        let in_use = (self.taken.cost - self.completed.cost.min(self.credited)) as usize;
        in_use + self.ring.cost(frame) <= self.ring.capacity() && self.can_write(2)
    }

    #[inline]
    fn can_write(&self, count: u64) -> bool {
        self.taken.writes + count - self.completed.writes <= MAX_WRITES as u64
    }

    /// Stages a frame that there is room for. It joins the last write if it lies right behind it.
    #[inline(always)]
    pub(super) fn push(&mut self, share: &mut Share, envelope: &Envelope, body: Body<'_>) {
        let (copied, gathered) = match body {
            Body::Copied(bytes) => (bytes, Span::default()),
            Body::Gathered(span) => (&[][..], span),
        };
        let (start, own_bytes, frame) =
            (self.position, envelope.own_bytes(), envelope.frame_bytes());
        // Every frame has room for the longest envelope, and a copy of fixed length needs no call.
        let room = share.bytes(Half::Staging, start..start + extent(frame));
        room[..Envelope::MAX_BYTES].copy_from_slice(&envelope.encode());
        crate::bulk::copy(&mut room[own_bytes..][..copied.len()], copied);
        match body {
            Body::Copied(bytes) => counters::add(Counter::Staged, bytes.len()),
            Body::Gathered(span) => counters::add(Counter::Gathered, span.length),
        }

        let staged = share.span(Half::Staging, start..start + own_bytes + copied.len());
        match self.chain.last_mut().filter(|_| self.may_join) {
            Some(Write { sources: [first, second], .. }) => {
                first.join(staged);
                *second = gathered;
            }
            None => self.add([staged, gathered], self.target.offset(start)),
        }
        self.taken.cost += self.ring.cost(frame) as u64;
        self.held += extent(frame);
        self.position = self.ring.after(start, frame);
        self.may_join = gathered.length == 0 && self.position > start;
    }

    /// Writes `source` outside the ring. The frame that tells of it must be pushed next.
    pub(super) fn place(&mut self, source: Span, target: Target) {
        self.add([source, Span::default()], target);
        counters::add(Counter::Placed, source.length);
    }

    /// Keeps `region` until the writes so far have completed.
    pub(super) fn borrow(&mut self, region: &Arc<Region>) {
        self.borrowed.push_back((self.taken.writes, region.clone()));
    }

    #[inline]
    pub(super) fn is_borrowing(&self) -> bool {
        !self.borrowed.is_empty()
    }

    /// The cost of all frames so far.
    pub(super) fn cost(&self) -> u64 {
        self.taken.cost
    }

    #[inline]
    fn add(&mut self, sources: [Span; 2], target: Target) {
        self.chain.push(Write { sources, target, immediate: None, is_signalled: false });
        (self.taken.writes, self.may_join) = (self.taken.writes + 1, false);
    }

    #[inline]
    pub(super) fn is_holding_back(&self) -> bool {
        !self.chain.is_empty()
    }

    /// Makes sure that there is a write for credit to ride on, unless the send queue is full.
    pub(super) fn provide_write(&mut self) -> bool {
        if self.chain.is_empty() && self.can_write(1) {
            self.add(Default::default(), self.target);
            counters::add(Counter::EmptyWrites, 1);
        }
        self.is_holding_back()
    }

    /// Posts what was held back. Only the last write carries news, since writes arrive in order.
    #[inline(always)]
    pub(super) fn post(&mut self, queue: &mut QueuePair, credit: usize) -> io::Result<()> {
        let last = self.last_signalled();
        let is_due = self.taken.cost - last.cost >= self.ring.report_interval() as u64
            || self.taken.writes - last.writes >= (MAX_WRITES / REPORTS_PER_TURN) as u64
            || self.borrowed.back().is_some_and(|&(writes, _)| writes > last.writes);
        let news = News { extent: std::mem::take(&mut self.held), credit };
        self.post_chain(queue, Some(news), is_due)
    }

    /// Asks for the completion of all that is posted, and returns whether it has come.
    pub(super) fn confirm(&mut self, queue: &mut QueuePair) -> io::Result<bool> {
        if self.last_signalled() != self.taken && self.provide_write() {
            self.post_chain(queue, None, true)?;
        }
        Ok(self.completed == self.taken)
    }

    #[inline(always)]
    fn post_chain(
        &mut self,
        queue: &mut QueuePair,
        news: Option<News>,
        signal: bool,
    ) -> io::Result<()> {
        let Some(last) = self.chain.last_mut() else { return Ok(()) };
        (last.immediate, last.is_signalled) = (news.map(News::pack), signal);
        if signal {
            self.signalled.push_back(self.taken);
        }
        counters::add(Counter::Writes, self.chain.len());
        // SAFETY: a source lies in the link's share, which outlives its queue pair, or in a region,
        // which is not retired while it is borrowed.
        let posted = unsafe { queue.post(&self.chain) };
        self.chain.clear();
        posted
    }

    #[inline]
    fn last_signalled(&self) -> Mark {
        *self.signalled.back().unwrap_or(&self.completed)
    }

    pub(super) fn handle_completion(&mut self) {
        self.completed = self.signalled.pop_front().unwrap_or(self.completed);
        self.borrowed.retain(|&(writes, _)| writes > self.completed.writes);
    }

    /// Returns the cost that the peer has given back in all.
    #[inline]
    pub(super) fn handle_credit(&mut self, credit: usize) -> io::Result<u64> {
        if credit as u64 > self.taken.cost - self.credited {
            return Err(violation("back more room than was in use"));
        }
        self.credited += credit as u64;
        Ok(self.credited)
    }
}
