//! Small messages that are in nobody's way, and so need none of a transfer's bookkeeping.
//!
//! Each attempt either does the whole transfer or leaves it to [`Endpoint::poll_transfer`].

use super::call::{Call, CallKey, Route};
use super::transfer::{Receiving, Sending, Visit};
use super::{Endpoint, Operation};
use crate::{Kind, Limits};

impl Call {
    #[inline]
    fn has_way(&self, route: Route) -> bool {
        self.trouble.is_none() && self.waits.iter().all(|wait| wait.route != route)
    }
}

impl Operation<'_> {
    /// Tries to do all of `sending` now. After `false`, [`poll_send`](Self::poll_send) goes on.
    #[inline(never)]
    pub fn send_at_once(self, sending: &mut Sending, data: &[u8]) -> bool {
        let endpoint = self.shared.enter_quietly();
        endpoint.is_some_and(|mut endpoint| endpoint.send_at_once(self.key, sending, data))
    }

    /// Tries to do all of `receiving` now. After `false`, [`poll_receive`](Self::poll_receive) goes on.
    #[inline(never)]
    pub fn receive_at_once(self, receiving: &Receiving, visit: Visit<'_>) -> bool {
        let endpoint = self.shared.enter_quietly();
        endpoint.is_some_and(|mut endpoint| endpoint.receive_at_once(self.key, receiving, visit))
    }
}

impl Endpoint {
    #[inline(always)]
    fn send_at_once(&mut self, key: CallKey, sending: &mut Sending, data: &[u8]) -> bool {
        let (progress, call) = (&mut sending.progress, &mut self.calls[key.0]);
        let Some(peer) = self.peers.met(progress.route.peer) else { return false };
        let may_be_lent = data.len() > Limits::CONTROL && !call.regions.is_empty();
        if !call.has_way(progress.route) || may_be_lent {
            return false;
        }
        let header = call.header(progress.route.step, Kind::Eager);
        let Some(receipt) = peer.send_now(&header, data) else { return false };
        progress.note_sent_whole(call, peer, data.len(), receipt);
        peer.has_departed(receipt)
    }

    /// A frame is usually a few dozen nanoseconds away, so a call that is alone waits that long.
    #[inline(always)]
    pub(super) fn is_alone(&self) -> bool {
        self.calls.len() == 1 && self.waiting.may_spin
    }

    #[inline(always)]
    fn receive_at_once(&mut self, key: CallKey, receiving: &Receiving, visit: Visit<'_>) -> bool {
        let is_alone = self.is_alone();
        let (route, length, call) =
            (receiving.progress.route, receiving.length, &mut self.calls[key.0]);
        let Some(peer) = self.peers.met(route.peer) else { return false };
        let Some(link) = &mut peer.link else { return false };
        // A read may bring a sleeper's frames along, which the full path passes on.
        let may_read = !self.waiting.has_sleepers();
        if length > peer.eager_limit || !may_read || !call.has_way(route) || !call.inbox.is_empty()
        {
            return false;
        }
        let may_spin = is_alone && call.waits.is_empty();
        if !link.take(&call.header(route.step, Kind::Eager), length, may_spin, visit) {
            return false;
        }
        (peer.passed_over, peer.attended, call.moved) = (false, true, true);
        peer.traffic.received += length as u64;
        call.stirred |= !call.waits.is_empty();
        peer.repay(length);
        true
    }
}
