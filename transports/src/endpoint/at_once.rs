//! Small messages that are in nobody's way, and so need none of a transfer's bookkeeping.
//!
//! Each attempt either does the whole transfer or leaves it to [`Endpoint::poll_transfer`].

use super::Endpoint;
use super::call::{Call, CallKey, Route};
use super::transfer::{Receiving, Sending, Sink};
use crate::Kind;

impl Call {
    #[inline]
    fn has_way(&self, route: Route) -> bool {
        self.trouble.is_none() && self.waits.iter().all(|wait| wait.route != route)
    }
}

impl Endpoint {
    #[inline]
    pub(super) fn send_at_once(
        &mut self,
        key: CallKey,
        sending: &mut Sending,
        data: &[u8],
    ) -> bool {
        let (progress, call) = (&mut sending.progress, &mut self.calls[key.0]);
        let peer = self.peers.get(progress.route.peer);
        if !call.has_way(progress.route)
            || progress.opened
            || data.len() > peer.eager_limit
            || !peer.is_clear()
            || !peer.spend(data.len())
        {
            return false;
        }
        progress.send_whole(call, peer, Kind::Eager, data);
        peer.flush();
        peer.is_clear()
    }

    /// The frame is usually a few dozen nanoseconds away, so a call that is alone waits that long.
    #[inline]
    pub(super) fn receive_at_once(
        &mut self,
        key: CallKey,
        receiving: &Receiving,
        sink: &mut Sink<impl FnMut(usize, &mut [u8])>,
    ) -> bool {
        let is_alone = self.calls.len() == 1 && self.waiting.may_spin;
        let (route, length, call) =
            (receiving.progress.route, receiving.length, &mut self.calls[key.0]);
        let peer = self.peers.get(route.peer);
        let is_plain = length <= peer.eager_limit.min(sink.up_to) && !sink.answers;
        // A read may bring a sleeper's frames along, which the full path passes on.
        let may_read = !self.waiting.has_sleepers();
        let Some(link) = &mut peer.link else { return false };
        if !is_plain || !may_read || !call.has_way(route) || !call.inbox.is_empty() {
            return false;
        }
        if is_alone && call.waits.is_empty() {
            link.await_briefly();
        }
        let Ok(Some(frame)) = link.peek() else { return false };
        if !call.owns(&frame.header)
            || (frame.header.kind, frame.header.step, frame.payload.len())
                != (Kind::Eager, route.step, length)
        {
            return false;
        }
        (sink.visit)(0, frame.payload);
        link.advance();
        (peer.passed_over, peer.attended, call.moved) = (false, true, true);
        peer.traffic.received += length as u64;
        call.stirred |= !call.waits.is_empty();
        peer.repay(length);
        true
    }
}
