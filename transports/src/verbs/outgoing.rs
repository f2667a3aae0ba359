//! The sending half of a link: stages frames, joins them into writes, and knows when there is room.

use std::collections::VecDeque;
use std::io;

use super::counters::{self, Counter};
use super::pool::{Half, Share};
use super::raw::{QueuePair, Span, Target, Write};
use super::ring::{MAX_FRAMES, News, REPORTS_PER_TURN, Ring, extent};
use crate::Header;
use crate::frame::violation;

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
            taken: Mark::default(),
            signalled: VecDeque::new(),
            completed: Mark::default(),
            credited: 0,
        }
    }

    #[inline]
    pub(super) fn has_room(&self, payload: usize) -> bool {
        let in_use = (self.taken.cost - self.completed.cost.min(self.credited)) as usize;
        in_use + self.ring.cost(payload) <= self.ring.capacity() && self.can_write()
    }

    #[inline]
    fn can_write(&self) -> bool {
        self.taken.writes - self.completed.writes < MAX_WRITES as u64
    }

    /// Stages a frame that there is room for. It joins the last write if it lies right behind it.
    #[inline]
    pub(super) fn push(&mut self, share: &mut Share, header: &Header, payload: &[u8]) {
        let (start, length) = (self.position, payload.len());
        let place = start..start + Header::BYTES + length;
        let (head, body) = share.bytes(Half::Staging, place.clone()).split_at_mut(Header::BYTES);
        head.copy_from_slice(&header.encode(length));
        body.copy_from_slice(payload);
        counters::add(Counter::Staged, length);

        let span = share.span(Half::Staging, place);
        match self.chain.last_mut() {
            Some(Write { sources: [last, _], .. }) if last.is_followed_by(span) => last.join(span),
            _ => self.add([span, Span::default()], self.target.offset(start)),
        }
        self.taken.cost += self.ring.cost(length) as u64;
        self.held += extent(length);
        self.position = self.ring.after(start, length);
    }

    #[inline]
    fn add(&mut self, sources: [Span; 2], target: Target) {
        self.chain.push(Write { sources, target, immediate: None, is_signalled: false });
        self.taken.writes += 1;
    }

    #[inline]
    pub(super) fn is_holding_back(&self) -> bool {
        !self.chain.is_empty()
    }

    /// Makes sure that there is a write for credit to ride on, unless the send queue is full.
    pub(super) fn provide_write(&mut self) -> bool {
        if self.chain.is_empty() && self.can_write() {
            self.add(Default::default(), self.target);
            counters::add(Counter::EmptyWrites, 1);
        }
        self.is_holding_back()
    }

    /// Posts what was held back. Only the last write carries news, since writes arrive in order.
    #[inline]
    pub(super) fn post(&mut self, queue: &mut QueuePair, credit: usize) -> io::Result<()> {
        let last = self.last_signalled();
        let is_due = self.taken.cost - last.cost >= self.ring.report_interval() as u64
            || self.taken.writes - last.writes >= (MAX_WRITES / REPORTS_PER_TURN) as u64;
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

    #[inline]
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
        // SAFETY: the sources lie in the link's share, which outlives its queue pair.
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
    }

    #[inline]
    pub(super) fn handle_credit(&mut self, credit: usize) -> io::Result<()> {
        if credit as u64 > self.taken.cost - self.credited {
            return Err(violation("back more room than was in use"));
        }
        self.credited += credit as u64;
        Ok(())
    }
}
