//! Point-to-point messages, which match by label instead of by their place in an order.
//!
//! A letter waits in its mailbox until a reader, which is a private call, takes it. A reader that
//! ends without taking the letter that it was dealt gives it back, so none is lost.

use std::collections::VecDeque;
use std::task::Poll;

use super::call::{Arrival, CallKey, Route};
use super::order::OrderKey;
use super::transfer::{Progress, Sending, Step};
use super::{Branch, Endpoint};
use crate::{CallId, Fault, Header, Kind, Limits, Rank, Tag};

/// A point-to-point message, or the notice of one, as its reader sees it.
#[derive(Debug)]
pub struct Letter<'a> {
    /// The rank of the job that sent it.
    pub from: Rank,
    /// The sender's signature.
    pub tag: Tag,
    /// Whether `bytes` only says where to get the message.
    pub is_notice: bool,
    /// Its contents. Changes stay with a letter that is given back.
    pub bytes: &'a mut [u8],
}

#[derive(Default)]
pub(super) struct Mailbox {
    letters: VecDeque<Arrival>,
    /// The readers that have no letter yet, each with the sender that it wants, if any.
    readers: VecDeque<(CallKey, Option<Rank>)>,
}

impl Endpoint {
    /// Posts `data` as a letter if it is small and paid for, and else posts `notice`. Returns the
    /// transfer that ends when that frame has departed, and whether it was the letter.
    pub(super) fn post_mail(
        &mut self,
        key: CallKey,
        to: Rank,
        label: u64,
        data: &[u8],
        notice: &[u8],
    ) -> (Sending, bool) {
        let limit = self.peers.get(to).eager_limit.max(Limits::CONTROL);
        let is_whole = data.len() <= limit && self.pay(key, to, data.len());
        let (kind, payload) = if is_whole { (Kind::Letter, data) } else { (Kind::Notice, notice) };
        let call = &self.calls[key.0];
        let id = CallId { context: self.orders.slab[call.order.0].context, sequence: label };
        let (peer, mut sending) = (self.peers.get(to), Sending::new(to, 0));
        sending.progress.receipt =
            peer.post(&Header { call: id, tag: call.tag, step: 0, kind }, payload);
        if is_whole {
            peer.traffic.messages += 1;
            peer.traffic.sent += data.len() as u64;
        }
        self.flush(to);
        (sending, is_whole)
    }

    pub(super) fn deliver_mail(&mut self, letter: Arrival) {
        let context = letter.header.call.context;
        if self.orders.closure(context).is_some() {
            return self.settle(&letter);
        }
        if letter.header.kind == Kind::Letter {
            self.peers.get(letter.from).traffic.received += letter.payload.len() as u64;
        }
        let order = self.orders.get_or_add(context);
        self.deal(order, letter, VecDeque::push_back);
    }

    pub(super) fn return_mail(&mut self, order: OrderKey, letters: VecDeque<Arrival>) {
        letters.into_iter().for_each(|letter| self.deal(order, letter, VecDeque::push_front));
    }

    /// Gives a letter to the first reader that wants it, or else to `keep`.
    fn deal(
        &mut self,
        order: OrderKey,
        letter: Arrival,
        keep: fn(&mut VecDeque<Arrival>, Arrival),
    ) {
        let mailbox =
            self.orders.slab[order.0].mail.entry(letter.header.call.sequence).or_default();
        let wants = |&(_, from): &(_, Option<Rank>)| from.is_none_or(|from| from == letter.from);
        match mailbox.readers.iter().position(wants).and_then(|at| mailbox.readers.remove(at)) {
            Some((reader, _)) => {
                self.calls[reader.0].inbox.push_back(letter);
                self.stir(reader);
            }
            None => keep(&mut mailbox.letters, letter),
        }
    }

    pub(super) fn discard_mail(&mut self, mailbox: Mailbox) {
        mailbox.letters.iter().for_each(|letter| self.settle(letter));
    }

    /// Puts a private call in line for the next letter under `label`.
    pub(super) fn queue_reader(&mut self, key: CallKey, label: u64, from: Option<Rank>) {
        let call = &mut self.calls[key.0];
        call.id.sequence = label;
        let mailbox = self.orders.slab[call.order.0].mail.entry(label).or_default();
        let wanted = |letter: &Arrival| from.is_none_or(|from| from == letter.from);
        match mailbox.letters.iter().position(wanted).and_then(|at| mailbox.letters.remove(at)) {
            Some(letter) => call.inbox.push_back(letter),
            None => mailbox.readers.push_back((key, from)),
        }
    }

    /// Takes a private call out of line, and frees its mailbox if that leaves it empty.
    pub(super) fn dismiss_reader(&mut self, key: CallKey) {
        let call = &self.calls[key.0];
        let mail = &mut self.orders.slab[call.order.0].mail;
        let Some(mailbox) = mail.get_mut(&call.id.sequence) else { return };
        if let Some(at) = mailbox.readers.iter().position(|&(reader, _)| reader == key) {
            mailbox.readers.remove(at);
        }
        if mailbox.readers.is_empty() && mailbox.letters.is_empty() {
            mail.remove(&call.id.sequence);
        }
    }

    pub(super) fn letter(&mut self, key: CallKey) -> Option<Letter<'_>> {
        let Arrival { from, header, payload } = self.calls[key.0].inbox.front_mut()?;
        Some(Letter {
            from: *from,
            tag: header.tag,
            is_notice: header.kind == Kind::Notice,
            bytes: payload,
        })
    }

    pub(super) fn consume_letter(&mut self, key: CallKey) {
        if let Some(letter) = self.calls[key.0].inbox.pop_front() {
            self.settle(&letter);
        }
    }

    /// Waits, on links to all of `peers`, until the call has a letter or `needed` of them are lost.
    pub(super) fn poll_peers(
        &mut self,
        key: CallKey,
        peers: &[Rank],
        needed: usize,
        branch: Branch<'_>,
    ) -> Poll<Step> {
        let call = &self.calls[key.0];
        if !call.inbox.is_empty() {
            return Poll::Ready(Ok(()));
        }
        let mut lost = peers.iter().copied().filter(|&peer| self.is_lost(peer));
        let fault: Option<Fault> = match (call.fatal().cloned(), lost.nth(needed.saturating_sub(1)))
        {
            (None, Some(peer)) => self.obstacle(key, peer),
            (fatal, _) => fatal,
        };
        if let Some(fault) = fault {
            return Poll::Ready(Err(Box::new(fault)));
        }
        for &peer in &peers[self.calls[key.0].waits.len().min(peers.len())..] {
            self.wait(key, &mut Progress::new(Route { peer, step: 0, outgoing: false }), branch);
        }
        self.calls[key.0].register(branch);
        Poll::Pending
    }
}
