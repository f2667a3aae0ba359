//! Small messages that are in nobody's way, and so need none of a transfer's bookkeeping.
//!
//! Each attempt either does the whole transfer or leaves it to [`Endpoint::poll_transfer`].

use super::call::{Call, CallKey, Route};
use super::peer::{Peer, Receipt};
use super::transfer::{Sending, Visit};
use super::{Endpoint, Operation};
use crate::{Kind, Limits, Rank};

impl Call {
    #[inline]
    fn has_way(&self, route: Route) -> bool {
        self.trouble.is_none() && self.waits.iter().all(|wait| wait.route != route)
    }
}

impl Operation<'_> {
    /// Tries to send all of `data` now.
    ///
    /// # Errors
    /// It is left to [`poll_send`](Self::poll_send), with this `Sending` if it has begun.
    #[inline(never)]
    pub fn send_at_once(
        self,
        peer: Rank,
        step: u16,
        data: &[u8],
    ) -> Result<(), Option<Box<Sending>>> {
        let mut endpoint = self.shared.enter_quietly().ok_or(None)?;
        endpoint.send_at_once(self.key, Route { peer, step, outgoing: true }, data)
    }

    /// Tries to receive a message of `length` bytes now. After `false`, it is left to
    /// [`poll_receive`](Self::poll_receive).
    #[inline(never)]
    pub fn receive_at_once(self, peer: Rank, step: u16, length: usize, visit: Visit<'_>) -> bool {
        let Some(mut endpoint) = self.shared.enter_quietly() else { return false };
        endpoint.receive_at_once(self.key, Route { peer, step, outgoing: false }, length, visit)
    }

    /// Tries to learn the length of the next message now. After `None`, it is left to
    /// [`poll_probe`](Self::poll_probe).
    #[inline(never)]
    pub fn probe_at_once(self, peer: Rank, step: u16) -> Option<usize> {
        let mut endpoint = self.shared.enter_quietly()?;
        let Way { call, peer, may_spin } =
            endpoint.way_in(self.key, Route { peer, step, outgoing: false })?;
        let link = peer.link.as_mut()?;
        if may_spin {
            link.await_briefly();
        }
        let frame = link.peek().ok()??;
        (frame.header == call.header(step, Kind::Eager)).then_some(frame.payload.len())
    }
}

/// A call that may read its next message straight from a peer's link.
struct Way<'a> {
    call: &'a mut Call,
    peer: &'a mut Peer,
    may_spin: bool,
}

#[cold]
fn held_back(route: Route, length: usize, receipt: Receipt) -> Box<Sending> {
    let mut sending = Box::new(Sending::new(route.peer, route.step));
    sending.progress.note_sent_whole(length, receipt);
    sending
}

impl Endpoint {
    #[inline(always)]
    fn send_at_once(
        &mut self,
        key: CallKey,
        route: Route,
        data: &[u8],
    ) -> Result<(), Option<Box<Sending>>> {
        let (call, peer) = (&mut self.calls[key.0], self.peers.met(route.peer).ok_or(None)?);
        // To lend is to wait for the reader, which takes far longer than a copy if that has no core.
        let is_worth_lending = self.waiting.may_spin || !peer.shares_memory;
        let may_be_lent =
            || data.len() > Limits::CONTROL && !call.regions.is_empty() && is_worth_lending;
        if call.is_eventful && (!call.has_way(route) || may_be_lent()) {
            return Err(None);
        }
        let receipt = peer.send_now(&call.header(route.step, Kind::Eager), data).ok_or(None)?;
        peer.traffic.count_message(data.len());
        call.moved = true;
        if peer.has_departed(receipt) {
            Ok(())
        } else {
            Err(Some(held_back(route, data.len(), receipt)))
        }
    }

    /// A frame is usually a few dozen nanoseconds away, so a call that is alone waits that long.
    #[inline(always)]
    pub(super) fn is_alone(&self) -> bool {
        self.calls.len() == 1 && self.waiting.may_spin
    }

    #[inline(always)]
    fn way_in(&mut self, key: CallKey, route: Route) -> Option<Way<'_>> {
        let is_alone = self.is_alone();
        let (call, peer) = (&mut self.calls[key.0], self.peers.met(route.peer)?);
        let is_blocked = call.is_eventful && !(call.has_way(route) && call.inbox.is_empty());
        let may_spin = is_alone && (!call.is_eventful || call.waits.is_empty());
        // A read may bring a sleeper's frames along, which the full path passes on.
        (!is_blocked && !self.waiting.has_sleepers()).then_some(Way { call, peer, may_spin })
    }

    #[inline(always)]
    fn receive_at_once(
        &mut self,
        key: CallKey,
        route: Route,
        length: usize,
        visit: Visit<'_>,
    ) -> bool {
        let Some(Way { call, peer, may_spin }) = self.way_in(key, route) else { return false };
        let Some(link) = peer.link.as_mut().filter(|_| length <= peer.eager_limit) else {
            return false;
        };
        if !link.take(&call.header(route.step, Kind::Eager), length, may_spin, visit) {
            return false;
        }
        (peer.passed_over, peer.attended, call.moved) = (false, true, true);
        peer.traffic.received += length as u64;
        call.stirred |= call.is_eventful && !call.waits.is_empty();
        peer.repay(length);
        true
    }
}
