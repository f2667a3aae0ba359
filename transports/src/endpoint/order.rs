//! Orders: the sequences of calls that ranks share, one per context.

use std::time::Instant;

use slab::Slab;

use super::Endpoint;
use super::call::CallKey;
use super::lineup::Lineup;
use super::mail::Mail;
use super::recent::{Map, Recent};
use crate::{CallId, ContextId, Fault, Group, Tag};

/// How many of an order's latest tags are kept, for reports and for frames that come late.
const HISTORY: u64 = 8;
/// Realigning moves an order to the next multiple of this. A run of more calls than that goes on
/// into the next era.
const ERA: u64 = 1 << 32;

/// A context was opened before, and so cannot be opened again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reused {
    /// It is open now, or was closed recently.
    Used,
    /// Peers used it so long ago that their frames were dropped.
    Expired,
}

/// What the end of an order means to the peers that still use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Closure {
    /// This rank cancels their calls.
    Dropped,
    /// This rank is lost to the group.
    Left,
    /// This rank never opened it.
    Expired,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct OrderKey(pub(super) usize);

pub(super) struct Order {
    pub(super) context: ContextId,
    /// `None` while only peers have used the context.
    pub(super) group: Option<Group>,
    /// What closing it now would mean.
    pub(super) closure: Closure,
    /// When the engine first found it unopened.
    pub(super) unopened_since: Option<Instant>,
    /// The sequence number of this rank's next call.
    pub(super) next: u64,
    /// The calls under way and those that peers are early for.
    pub(super) calls: Lineup,
    /// How many owners keep it open.
    pub(super) holders: usize,
    history: [Tag; HISTORY as usize],
    /// A mismatch in a finished call, with which the next one fails.
    pub(super) poison: Option<Box<Fault>>,
    /// The first loss that failed one of its calls.
    pub(super) casualty: Option<Box<Fault>>,
    pub(super) mail: Option<Box<Mail>>,
}

impl Order {
    #[inline]
    pub(super) fn take_place(&mut self, tag: Tag) -> u64 {
        self.history[(self.next % HISTORY) as usize] = tag;
        self.next += 1;
        self.next - 1
    }

    /// Counts one holder less, and returns whether that was the last.
    #[inline]
    pub(super) fn release(&mut self) -> bool {
        self.holders -= 1;
        self.holders == 0
    }

    /// The tag of a call that this rank made lately, since it last realigned.
    pub(super) fn tag_of(&self, sequence: u64) -> Option<Tag> {
        let known =
            self.is_current(sequence) && sequence < self.next && self.next - sequence <= HISTORY;
        known.then(|| self.history[(sequence % HISTORY) as usize])
    }

    pub(super) fn is_current(&self, sequence: u64) -> bool {
        sequence / ERA == self.next / ERA
    }

    /// The tags that are still known of the calls before `sequence`, oldest first.
    pub(super) fn tags_before(&self, sequence: u64) -> Vec<Tag> {
        (sequence.saturating_sub(HISTORY)..sequence).filter_map(|call| self.tag_of(call)).collect()
    }
}

/// Where a call that a peer names stands on this rank.
pub(super) enum Standing {
    /// It is under way, or has frames waiting for it.
    Known(CallKey),
    /// It is yet to come.
    Ahead,
    /// It is over, or never will be made.
    Over,
}

#[derive(Default)]
pub(super) struct Orders {
    pub(super) slab: Slab<Order>,
    by_context: Map<ContextId, OrderKey>,
    /// By context, as bytes so that entries have no padding.
    closed: Recent<[u8; 16], Closure, 65_536>,
    /// Why calls failed, for peers that ask late.
    pub(super) failed: Recent<CallId, Fault, 4096>,
}

impl Orders {
    pub(super) fn get(&self, context: ContextId) -> Option<(OrderKey, &Order)> {
        self.by_context.get(&context).map(|&key| (key, &self.slab[key.0]))
    }

    pub(super) fn closure(&self, context: ContextId) -> Option<Closure> {
        self.closed.get(&bytemuck::cast(context.0)).copied()
    }

    pub(super) fn get_or_add(&mut self, context: ContextId) -> OrderKey {
        *self.by_context.entry(context).or_insert_with(|| {
            OrderKey(self.slab.insert(Order {
                context,
                group: None,
                closure: Closure::Expired,
                unopened_since: None,
                next: 0,
                calls: Lineup::default(),
                holders: 0,
                history: Default::default(),
                poison: None,
                casualty: None,
                mail: None,
            }))
        })
    }

    pub(super) fn shrink(&mut self) {
        self.slab.shrink_to_fit();
        self.by_context.shrink_to_fit();
    }

    pub(super) fn standing(&self, call: CallId) -> Standing {
        match self.get(call.context) {
            Some((_, order)) => match order.calls.get(call.sequence) {
                Some(key) => Standing::Known(key),
                None if call.sequence < order.next => Standing::Over,
                None => Standing::Ahead,
            },
            None if self.closure(call.context).is_some() => Standing::Over,
            None => Standing::Ahead,
        }
    }
}

impl Endpoint {
    pub(super) fn open(&mut self, context: ContextId, group: Group) -> Result<OrderKey, Reused> {
        match self.orders.closure(context) {
            Some(Closure::Expired) => return Err(Reused::Expired),
            Some(_) => return Err(Reused::Used),
            None => {}
        }
        let key = self.orders.get_or_add(context);
        let order = &mut self.orders.slab[key.0];
        if order.group.is_some() {
            return Err(Reused::Used);
        }
        (order.group, order.closure, order.holders) = (Some(group), Closure::Dropped, 1);
        Ok(key)
    }

    /// Counts one holder of an order less, and returns whether that was the last.
    #[inline]
    pub(super) fn release(&mut self, key: OrderKey) -> bool {
        self.orders.slab[key.0].release()
    }

    /// Ends an order that has no call under way, and frees the peers that wait for more of it.
    pub(super) fn close(&mut self, key: OrderKey) {
        let order = &self.orders.slab[key.0];
        if !order.calls.is_empty() || (order.next == 0 && order.mail.is_none()) {
            self.end_calls(key, u64::MAX, &self.closure_fault(order.closure));
        }
        let order = self.orders.slab.remove(key.0);
        self.orders.by_context.remove(&order.context);
        self.orders.closed.insert(bytemuck::cast(order.context.0), order.closure);
        order.mail.into_iter().for_each(|mail| self.discard_mail(*mail));
    }

    pub(super) fn closure_fault(&self, closure: Closure) -> Fault {
        match closure {
            Closure::Dropped => Fault::cancelled(self.rank, "it dropped its handle"),
            Closure::Left => Fault::Left { rank: self.rank },
            Closure::Expired => Fault::cancelled(self.rank, "it did not use the key in time"),
        }
    }

    /// Fails every call of the order so far, and starts it anew at a number that all ranks reach by
    /// realigning equally often.
    pub(super) fn realign(&mut self, key: OrderKey) {
        let order = &mut self.orders.slab[key.0];
        let last = order.next | (ERA - 1);
        if last > u64::MAX - 2 * ERA {
            let reason = "the communicator has had its limit of 2^32 `agree` calls: `dup` it";
            return order.poison = Some(Box::new(Fault::cancelled(self.rank, reason)));
        }
        self.end_calls(key, last, &self.realignment_fault(key));
        let order = &mut self.orders.slab[key.0];
        (order.next, order.poison) = (last + 1, None);
    }

    /// A rank that recovers from a loss passes that on, so that slower ranks name the same cause.
    pub(super) fn realignment_fault(&self, key: OrderKey) -> Fault {
        let casualty = self.orders.slab[key.0].casualty.as_deref().cloned();
        casualty.unwrap_or_else(|| Fault::cancelled(self.rank, "it called `agree` or `shrink`"))
    }

    /// Ends the calls up to `last`, made or not, and tells the peers that wait for any of them.
    fn end_calls(&mut self, key: OrderKey, last: u64, fault: &Fault) {
        let order = &self.orders.slab[key.0];
        let next = CallId { context: order.context, sequence: order.next };
        let ended = order.calls.iter().take_while(|&(sequence, _)| sequence <= last);
        for call in ended.map(|(_, call)| call).collect::<Vec<_>>() {
            // A call that has begun tells the peers when it is polled, or when they ask.
            if self.calls[call.0].begun {
                self.fail(call, fault.clone());
            } else {
                self.end(call, None);
            }
        }
        self.announce_abort(key, next, fault);
    }
}
