//! Calls that make no progress: asking the peers why, naming the late ranks, and timing out.

use std::time::{Duration, Instant};

use super::Endpoint;
use super::call::{Call, CallKey, Role};
use super::order::{OrderKey, Standing};
use super::peer::Peer;
use crate::{CallId, Fault, Group, Header, Kind, Rank, Tag};

/// A stalled call first asks after this long, then after half its age each time, up to the cap.
const FIRST_QUESTION: Duration = Duration::from_millis(20);
const QUESTION_CAP: Duration = Duration::from_millis(500);
/// After this long, a call in a small group asks every member: a late rank can hide behind another.
const ROLL_CALL_AFTER: Duration = Duration::from_secs(1);
const ROLL_CALL_RANKS: usize = 64;
/// The most calls looked at, and questions asked, in one review.
const REVIEW_CALLS: usize = 4096;
const REVIEW_QUESTIONS: usize = 128;
/// Fewer are asked where one review cannot cover all calls. Reviews then follow each other closely,
/// and most calls are merely queued, which questions would only make worse.
const CROWDED_QUESTIONS: usize = 8;

pub(super) struct Stall {
    next_question: Instant,
    warned: bool,
    /// When a review last found the call with nothing to do.
    last_idle: Instant,
    /// It has had something to do for long, and so is not being polled.
    is_neglected: bool,
    inquiries: Vec<Inquiry>,
}

impl Stall {
    fn new(since: Instant, now: Instant) -> Self {
        Self {
            next_question: since + FIRST_QUESTION,
            warned: false,
            last_idle: now,
            is_neglected: false,
            inquiries: Vec::new(),
        }
    }
}

struct Inquiry {
    peer: Rank,
    /// When the unanswered question was asked.
    asked: Option<Instant>,
    /// The peer has left a question unanswered for so long that it counts as late.
    silent: bool,
    /// Who the peer last said was late, which may be itself.
    late: Vec<Rank>,
}

/// A call that has stalled for long enough to be reported.
#[derive(Debug)]
pub struct Stalled {
    /// The call's signature.
    pub tag: Tag,
    /// The ranks that have not reached it, numbered within the call's group.
    pub late: Vec<usize>,
    /// How long it has stalled.
    pub waited: Duration,
}

/// The outcome of a review.
#[derive(Debug, Default)]
pub struct Review {
    /// When the next one has something to do, if ever.
    pub due: Option<Instant>,
    /// Some call has a deadline, or has stood still since the last review, or was not looked at.
    pub is_pressing: bool,
    /// It stopped short of the last call, and should go on soon.
    pub unfinished: bool,
    /// Calls to warn about. Each is reported once.
    pub stalled: Vec<Stalled>,
    questions_left: usize,
}

impl Review {
    fn note(&mut self, due: Option<Instant>) {
        self.due = self.due.into_iter().chain(due).min();
    }
}

impl Call {
    fn stall(&self) -> Option<&Stall> {
        self.trouble.as_ref()?.stall.as_ref().filter(|_| !self.moved)
    }

    /// The ranks that hold the call up, as far as the peers have said.
    fn late(&self) -> Vec<Rank> {
        let inquiries = self.stall().map_or(&[][..], |stall| &stall.inquiries);
        let open = || inquiries.iter().filter(|inquiry| self.ended_by(inquiry.peer).is_none());
        let is_late = |inquiry: &Inquiry| inquiry.silent || inquiry.late.contains(&inquiry.peer);
        // What a rank says of itself outweighs hearsay.
        let vouched =
            |rank: Rank| open().any(|own| own.peer == rank && own.asked.is_none() && !is_late(own));
        let direct = open().filter(|inquiry| is_late(inquiry)).map(|inquiry| inquiry.peer);
        let hearsay = open().flat_map(|inquiry| inquiry.late.iter().copied());
        let mut late: Vec<Rank> = direct.chain(hearsay.filter(|&rank| !vouched(rank))).collect();
        late.sort_unstable();
        late.dedup();
        late.truncate(Fault::MAX_NAMED);
        late
    }

    /// The late ranks other than `own`, or `None` if it is not for them that the call stands still.
    fn held_up_by(&self, own: Rank) -> Option<Vec<Rank>> {
        let is_neglected = self.stall().is_some_and(|stall| stall.is_neglected);
        let others = || self.late().into_iter().filter(|&rank| rank != own).collect();
        (!self.waits.is_empty() && !is_neglected).then(others)
    }

    fn awaited_peers(&self) -> Vec<Rank> {
        let mut peers: Vec<Rank> = self.waits.iter().map(|wait| wait.route.peer).collect();
        peers.sort_unstable();
        peers.dedup();
        peers
    }
}

impl Endpoint {
    /// Looks after stalled calls, deadlines and unclaimed frames, a bounded number at a time.
    pub fn review(&mut self, now: Instant) -> Review {
        let mut review = Review::default();
        let start = self.review_cursor;
        let end = self.calls.capacity().max(self.orders.slab.capacity());
        let is_crowded = self.calls.len() > REVIEW_CALLS;
        review.questions_left = if is_crowded { CROWDED_QUESTIONS } else { REVIEW_QUESTIONS };
        for at in start..end.min(start + REVIEW_CALLS) {
            if self.calls.get(at).is_some_and(|call| call.begun && call.fatal().is_none()) {
                self.review_call(CallKey(at), now, &mut review);
            }
            self.review_order(OrderKey(at), now);
            self.review_mail(OrderKey(at), now);
        }
        review.unfinished = start + REVIEW_CALLS < end;
        self.review_cursor = if review.unfinished { start + REVIEW_CALLS } else { 0 };
        if start == 0 {
            self.replace_stale_watcher();
            self.prune_outboxes();
        } else if !self.calls.is_empty() {
            review.note(Some(now));
            review.is_pressing = true;
        }
        if start > 0
            && !review.unfinished
            && self.calls.len().max(self.orders.slab.len()) < end / 16
        {
            // A burst of calls is over, and its room can go.
            self.calls.shrink_to_fit();
            self.orders.shrink();
            self.peers.all_met().for_each(Peer::shrink);
            self.waiting.shrink();
        }
        review
    }

    fn review_call(&mut self, key: CallKey, now: Instant, review: &mut Review) {
        let (patience, call) = (self.patience, &mut self.calls[key.0]);
        if std::mem::take(&mut call.moved) {
            call.trouble.iter_mut().for_each(|trouble| trouble.stall = None);
            call.still_since = None;
        }
        let (deadline, can_stall) =
            (call.deadline, call.role != Role::Idle && !call.waits.is_empty());
        if !can_stall && deadline.is_none() {
            return;
        }
        let (is_stirred, since) = (call.stirred, *call.still_since.get_or_insert(now));
        let (waited, limit) = (now - since, deadline.or(since.checked_add(patience.timeout)));
        review.note(limit);
        review.is_pressing |= deadline.is_some() || !waited.is_zero();
        let is_overdue = limit.is_some_and(|limit| now >= limit);
        // Most calls go on soon, or are only queued in a crowd. They need no record of a stall.
        let may_ask = review.questions_left > 0 && waited >= FIRST_QUESTION;
        if !may_ask && call.trouble.is_none() && waited < patience.warning && !is_overdue {
            return review.note(Some(since + FIRST_QUESTION));
        }
        let stall = call.trouble().stall.get_or_insert_with(|| Stall::new(since, now));
        let grace = (waited / 4).min(ROLL_CALL_AFTER);
        if !is_stirred {
            stall.last_idle = now;
        }
        stall.is_neglected = now - stall.last_idle > grace;
        for inquiry in &mut stall.inquiries {
            inquiry.silent = inquiry.asked.is_some_and(|asked| now - asked > grace);
        }
        let warn =
            can_stall && waited >= patience.warning && !std::mem::replace(&mut stall.warned, true);
        let ask = now >= stall.next_question && review.questions_left > 0;
        if ask {
            stall.next_question = now + (waited / 2).clamp(FIRST_QUESTION, QUESTION_CAP);
        }
        review.note(Some(stall.next_question));

        if is_overdue {
            self.fail(key, Fault::Timeout { late: self.suspects(key), waited });
        } else if warn {
            let (tag, late) = (self.calls[key.0].tag, self.suspects(key));
            let late = late.iter().filter_map(|&rank| self.group_of(key)?.position(rank)).collect();
            review.stalled.push(Stalled { tag, late, waited });
        }
        if ask && can_stall && self.calls[key.0].role == Role::Shared {
            let half_way =
                limit.is_some_and(|limit| waited >= limit.saturating_duration_since(now) / 2);
            let asked = self.ask_peers(key, now, waited >= ROLL_CALL_AFTER || half_way);
            review.questions_left = review.questions_left.saturating_sub(asked);
        }
    }

    fn group_of(&self, key: CallKey) -> Option<&Group> {
        self.orders.slab[self.calls[key.0].order.0].group.as_ref()
    }

    /// The late ranks or, if no peer has named any, those that the call waits for.
    fn suspects(&self, key: CallKey) -> Vec<Rank> {
        let call = &self.calls[key.0];
        let mut late = call.late();
        late.retain(|&rank| rank != self.rank);
        if late.is_empty() {
            late = call.awaited_peers();
            late.truncate(Fault::MAX_NAMED);
        }
        late
    }

    fn ask_peers(&mut self, key: CallKey, now: Instant, roll_call: bool) -> usize {
        let mut peers = match self.group_of(key) {
            Some(group) if roll_call && group.size() <= ROLL_CALL_RANKS => group.iter().collect(),
            _ => self.calls[key.0].awaited_peers(),
        };
        let call = &mut self.calls[key.0];
        peers.retain(|&peer| {
            peer != self.rank && call.ended_by(peer).is_none() && self.peers.loss(peer).is_none()
        });
        let (id, tag) = (call.id, call.tag);
        let Some(Stall { inquiries, .. }) = &mut call.trouble().stall else { return 0 };
        peers.retain(|&peer| match inquiries.iter_mut().find(|inquiry| inquiry.peer == peer) {
            Some(Inquiry { asked: Some(_), .. }) => false,
            Some(answered) => answered.asked.replace(now).is_none(),
            None => {
                inquiries.push(Inquiry { peer, asked: Some(now), silent: false, late: Vec::new() });
                true
            }
        });
        peers.iter().for_each(|&peer| self.post_control(peer, id, tag, Kind::Stall, &()));
        peers.len()
    }

    pub(super) fn handle_stall(&mut self, from: Rank, header: &Header) {
        let late = match self.orders.standing(header.call) {
            Standing::Over => return self.handle_late(from, header),
            Standing::Ahead => self.excuse(header.call),
            Standing::Known(key) => {
                self.check_tag(key, from, header.tag);
                let call = &self.calls[key.0];
                // It may never be polled again, and so never announce its failure.
                if let Some(fault) = call.fatal().cloned() {
                    return self.post_control(from, call.id, Tag::default(), Kind::Abort, &fault);
                }
                call.held_up_by(self.rank).unwrap_or_else(|| self.excuse(header.call))
            }
        };
        self.post_control(from, header.call, Tag::default(), Kind::Status, &late);
    }

    /// Who is late for a call that this rank has not made or is not polling: those that hold up its
    /// oldest call of that order, if any do, and else this rank.
    fn excuse(&self, call: CallId) -> Vec<Rank> {
        let oldest = self.orders.get(call.context).and_then(|(_, order)| order.calls.iter().next());
        let late = oldest.and_then(|(_, key)| self.calls[key.0].held_up_by(self.rank));
        late.filter(|late| !late.is_empty()).unwrap_or_else(|| vec![self.rank])
    }

    pub(super) fn handle_status(&mut self, from: Rank, call: CallId, late: Vec<Rank>) {
        if let Standing::Known(key) = self.orders.standing(call)
            && let Some(trouble) = &mut self.calls[key.0].trouble
            && let Some(stall) = &mut trouble.stall
            && let Some(inquiry) = stall.inquiries.iter_mut().find(|inquiry| inquiry.peer == from)
        {
            *inquiry = Inquiry { peer: from, asked: None, silent: false, late };
        }
    }

    /// Drops the frames of a context that this rank has been too long in opening.
    fn review_order(&mut self, key: OrderKey, now: Instant) {
        let Some(order) = self.orders.slab.get_mut(key.0).filter(|order| order.group.is_none())
        else {
            return;
        };
        let limit =
            if order.context.expires() { self.patience.expiry } else { self.patience.timeout };
        if now - *order.unopened_since.get_or_insert(now) >= limit {
            self.close(key);
        }
    }

    /// A watcher that is no longer polled must not keep its followers waiting.
    fn replace_stale_watcher(&mut self) {
        if let Some(watcher) = self.waiting.watcher
            && std::mem::replace(&mut self.waiting.watcher_is_stale, true)
        {
            self.stir(watcher);
            self.put_followers_to_sleep();
        }
    }

    fn prune_outboxes(&mut self) {
        let Self { peers, orders, calls, .. } = self;
        for peer in peers.all_met().filter(|peer| peer.is_congested(calls.len())) {
            let is_live = |call| matches!(orders.standing(call), Standing::Known(_));
            peer.prune(is_live, |key| calls.contains(key.0));
        }
    }
}
