//! The receiving end of a message.

use std::task::Poll;

use bytes::BytesMut;

use super::mailbox::{Contents, Mailbox};
use super::{Notice, body_context};
use crate::endpoint::call::CallKey;
use crate::endpoint::dispatch::Drainer;
use crate::endpoint::order::OrderKey;
use crate::endpoint::transfer::Step;
use crate::endpoint::{Branch, Endpoint};
use crate::{ContextId, Rank, Tag};

/// What a reader knows of its letter before it takes it.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    /// The rank of the job that sent it.
    pub from: Rank,
    /// The sender's signature.
    pub tag: Tag,
    /// How many bytes the sender says that it has.
    pub length: usize,
    /// The number under which the bytes must be pulled, unless they are here.
    pub offer: Option<u64>,
}

impl Endpoint {
    /// Puts a private call in line for the next letter under `label`.
    pub(super) fn queue_reader(&mut self, key: CallKey, label: u64, from: Option<Rank>) {
        self.calls[key.0].id.sequence = label;
        self.change_mailbox(self.calls[key.0].order, label, |it| it.add_reader(key, from));
    }

    /// The order and the label that a reader is in line for.
    fn address(&self, key: CallKey) -> (OrderKey, u64) {
        let call = &self.calls[key.0];
        (call.order, call.id.sequence)
    }

    fn mailbox(&self, order: OrderKey, label: u64) -> Option<&Mailbox> {
        self.orders.slab[order.0].mail.as_ref()?.boxes.get(&label)
    }

    /// The ranks that a reader depends on: the one that it names, or else the group's others. A rank
    /// that is alone can still write to itself.
    pub(super) fn senders(
        &self,
        order: OrderKey,
        from: Option<Rank>,
    ) -> impl Iterator<Item = Rank> + use<> {
        let (own, group) = (self.rank, self.orders.slab[order.0].group.as_ref());
        let group = group.filter(|_| from.is_none()).cloned();
        let size = group.as_ref().map_or(0, |group| group.size());
        let members = (0..size).filter_map(move |at| group.as_ref()?.get(at));
        from.into_iter().chain(members.filter(move |&member| member != own || size == 1))
    }

    pub(super) fn poll_letter(
        &mut self,
        key: CallKey,
        from: Option<Rank>,
        branch: Branch<'_>,
    ) -> Poll<Step<Envelope>> {
        let (order, label) = self.address(key);
        // A letter that is about to come is not worth the books that a wait keeps.
        if let Some(peer) = from.filter(|_| self.is_alone() && self.calls[key.0].waits.is_empty())
            && self.mailbox(order, label).is_none_or(|it| it.lent_to(key).is_none())
        {
            self.await_briefly(key, peer);
            self.drain(peer, Some(Drainer { call: key, busy: false }));
        }
        while let Some((from, letter)) = self.mailbox(order, label).and_then(|it| it.lent_to(key)) {
            let envelope = |length, offer| Envelope { from, tag: letter.tag, length, offer };
            match letter.contents {
                Contents::Whole(ref bytes) => {
                    return self.got_mail(key, envelope(bytes.len(), None));
                }
                Contents::Offered { number, length } if !self.is_lost(from) => {
                    return self.got_mail(key, envelope(length, Some(number)));
                }
                _ => self.remove_letter(key, false),
            };
        }
        // Letters that are lent to other readers may yet come back.
        let is_spent = |peer| {
            self.is_gone(order, peer)
                && !self.mailbox(order, label).is_some_and(|it| it.has_letter_from(peer))
        };
        let senders = || self.senders(order, from);
        let gone = senders().next().filter(|_| senders().all(is_spent));
        self.await_mail(key, senders(), gone, branch)
    }

    /// Asks for the bytes of an offer, and returns the context in which they will come.
    pub(super) fn pull(&mut self, key: CallKey, from: Rank, number: u64) -> ContextId {
        let (order, label) = self.address(key);
        let mail = self.mail(order);
        mail.count += 1;
        let attempt = mail.count;
        self.notify(from, order, label, &Notice::Pull { number, attempt });
        body_context(self.orders.slab[order.0].context, self.rank, attempt)
    }

    /// Removes the reader's letter and returns the bytes that came with it. If it `is_received`,
    /// the sender of an offer is told, and the reader leaves the line.
    pub(super) fn remove_letter(&mut self, key: CallKey, is_received: bool) -> BytesMut {
        let (order, label) = self.address(key);
        let taken = self.change_mailbox(order, label, |mailbox| {
            let taken = mailbox.take(key);
            if is_received {
                mailbox.remove_reader(key);
            }
            taken
        });
        let Some((from, letter)) = taken else { return BytesMut::new() };
        self.settle_letter(from, &letter);
        self.stir_bereaved(order, label, from);
        match letter.contents {
            Contents::Whole(bytes) => return bytes,
            Contents::Offered { number, .. } if is_received => {
                self.notify(from, order, label, &Notice::Taken { number });
            }
            _ => {}
        }
        BytesMut::new()
    }

    /// Stirs the waiting readers if `from` is gone and has just had its last letter removed.
    pub(super) fn stir_bereaved(&mut self, order: OrderKey, label: u64, from: Rank) {
        if self.is_gone(order, from)
            && let Some(mailbox) = self.mailbox(order, label)
            && !mailbox.has_letter_from(from)
        {
            for (reader, _) in mailbox.waiting().collect::<Vec<_>>() {
                self.stir(reader);
            }
        }
    }

    pub(super) fn dismiss_reader(&mut self, key: CallKey) {
        let (order, label) = self.address(key);
        if self.mailbox(order, label).is_some() {
            self.change_mailbox(order, label, |mailbox| mailbox.remove_reader(key));
        }
    }
}
