//! The sending end of a message.

use std::task::Poll;

use bytes::BytesMut;

use super::Notice;
use super::mailbox::{Contents, Letter};
use crate::endpoint::call::CallKey;
use crate::endpoint::order::OrderKey;
use crate::endpoint::transfer::{Sending, Step};
use crate::endpoint::{Branch, Endpoint};
use crate::{CallId, ContextId, Group, Header, Kind, Limits, Rank};

/// How a message was posted.
#[derive(Debug)]
pub enum Posted {
    /// With its bytes. This transfer ends once they are sure to arrive.
    Whole(Sending),
    /// As an offer, which waits to be pulled.
    Offered,
}

/// A message that this rank has offered.
pub(super) struct Offer {
    call: CallKey,
    pub(super) to: Rank,
    label: u64,
    /// Where a reader wants the bytes, until the sender has seen that.
    pull: Option<ContextId>,
    is_taken: bool,
}

impl Endpoint {
    pub(super) fn post_mail(&mut self, key: CallKey, to: Rank, label: u64, data: &[u8]) -> Posted {
        let (order, tag) = (self.calls[key.0].order, self.calls[key.0].tag);
        let address = CallId { context: self.orders.slab[order.0].context, sequence: label };
        let limit = self.peers.get(to).eager_limit.max(Limits::CONTROL);
        if data.len() <= limit && self.pay(key, to, data.len()) {
            let (peer, mut sending) = (self.peers.get(to), Sending::new(to, 0));
            let header = Header { call: address, tag, step: 0, kind: Kind::Letter };
            sending.progress.receipt = peer.post(&header, data);
            peer.traffic.count_message(data.len());
            self.flush(to);
            return Posted::Whole(sending);
        }
        let mail = self.mail(order);
        mail.count += 1;
        let number = mail.count;
        mail.offers.insert(number, Offer { call: key, to, label, pull: None, is_taken: false });
        self.calls[key.0].id.sequence = number;
        let offer = Notice::Offer { number, length: data.len() };
        self.post_control(to, address, tag, Kind::Notice, &offer);
        Posted::Offered
    }

    pub(super) fn post_own_mail(&mut self, key: CallKey, label: u64, bytes: BytesMut) {
        let (own, call) = (self.rank, &self.calls[key.0]);
        let letter = Letter { tag: call.tag, contents: Contents::Whole(bytes) };
        self.change_mailbox(call.order, label, |mailbox| mailbox.add_letter(own, letter));
    }

    fn offer_of(&mut self, key: CallKey) -> Option<&mut Offer> {
        let (order, number) = (self.calls[key.0].order, self.calls[key.0].id.sequence);
        self.mail(order).offers.get_mut(&number).filter(|offer| offer.call == key)
    }

    pub(super) fn poll_pull(
        &mut self,
        key: CallKey,
        branch: Branch<'_>,
    ) -> Poll<Step<Option<ContextId>>> {
        let Some(offer) = self.offer_of(key).filter(|offer| !offer.is_taken) else {
            return self.got_mail(key, None);
        };
        let to = offer.to;
        if let Some(context) = offer.pull.take() {
            return self.got_mail(key, Some(context));
        }
        let gone = self.is_gone(self.calls[key.0].order, to).then_some(to);
        self.await_mail(key, std::iter::once(to), gone, branch)
    }

    fn offer_to(&mut self, to: Rank, order: OrderKey, number: u64) -> Option<&mut Offer> {
        self.mail(order).offers.get_mut(&number).filter(|offer| offer.to == to)
    }

    pub(super) fn handle_pull(
        &mut self,
        from: Rank,
        order: Option<OrderKey>,
        number: u64,
        context: ContextId,
    ) {
        let Some(offer) = order.and_then(|order| self.offer_to(from, order, number)) else {
            return self.decline(from, context);
        };
        let (call, earlier) = (offer.call, offer.pull.replace(context));
        earlier.into_iter().for_each(|context| self.decline(from, context));
        self.stir(call);
    }

    pub(super) fn handle_taken(&mut self, from: Rank, order: OrderKey, number: u64) {
        if let Some(offer) = self.offer_to(from, order, number) {
            offer.is_taken = true;
            let call = offer.call;
            self.stir(call);
        }
    }

    /// Cancels the call in which `reader` waits for a body.
    fn decline(&mut self, reader: Rank, context: ContextId) {
        if let Ok(order) = self.open(context, Group::from_iter([reader])) {
            self.close(order);
        }
    }

    /// Ends the call's offer, and returns whether it had one.
    pub(super) fn end_offer(&mut self, key: CallKey) -> bool {
        let (order, number) = (self.calls[key.0].order, self.calls[key.0].id.sequence);
        let Some(&mut Offer { to, label, pull, is_taken, .. }) = self.offer_of(key) else {
            return false;
        };
        self.mail(order).offers.remove(&number);
        if !is_taken {
            self.notify(to, order, label, &Notice::Withdraw { number });
        }
        pull.into_iter().for_each(|context| self.decline(to, context));
        true
    }
}
