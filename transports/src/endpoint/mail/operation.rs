//! What a private call can do with mail.

use std::task::Poll;

use bytes::BytesMut;

use super::{Envelope, Posted};
use crate::endpoint::transfer::Step;
use crate::endpoint::{Branch, Operation, Sending};
use crate::{ContextId, Rank};

impl Operation<'_> {
    /// Posts `data` under `label` to `peer`, which is another rank, as this private call's message.
    pub fn post(&self, peer: Rank, label: u64, data: &[u8]) -> Step<Posted> {
        Ok(self.shared.enter()?.post_mail(self.key, peer, label, data))
    }

    /// Posts `bytes` under `label` to this rank itself.
    pub fn post_to_self(&self, label: u64, bytes: BytesMut) -> Step {
        self.shared.enter().map(|mut endpoint| endpoint.post_own_mail(self.key, label, bytes))
    }

    /// Waits until a message that was posted whole will arrive with no further help.
    pub fn poll_posted(&self, sending: &mut Sending, branch: Branch<'_>) -> Poll<Step> {
        self.shared.enter()?.poll_transfer(self.key, sending, branch, |_, _| Ok(true))
    }

    /// Waits for the context in which a reader wants the offered message, or `None` once it has it.
    pub fn poll_pull(&self, branch: Branch<'_>) -> Poll<Step<Option<ContextId>>> {
        self.shared.enter()?.poll_pull(self.key, branch)
    }

    /// Puts this private call in line for the next letter under `label`, from one rank or any.
    pub fn expect_letter(&self, label: u64, from: Option<Rank>) -> Step {
        self.shared.enter().map(|mut endpoint| endpoint.queue_reader(self.key, label, from))
    }

    /// Waits for the letter that is expected `from` one rank or any. Unless it is taken, it is there
    /// for the next reader once this call ends.
    pub fn poll_letter(&self, from: Option<Rank>, branch: Branch<'_>) -> Poll<Step<Envelope>> {
        self.shared.enter()?.poll_letter(self.key, from, branch)
    }

    /// Asks `from` for the bytes of its `offer`, and returns the context in which they will come.
    pub fn pull(&self, from: Rank, offer: u64) -> ContextId {
        self.shared.lock().pull(self.key, from, offer)
    }

    /// Takes the call's letter for good, and returns its bytes if it came whole.
    pub fn take_letter(&self) -> BytesMut {
        self.shared.lock().remove_letter(self.key, true)
    }

    /// Fails once `tolerated + 1` of `peers` are lost, and never succeeds.
    pub fn poll_peers(&self, peers: &[Rank], tolerated: usize, branch: Branch<'_>) -> Poll<Step> {
        self.shared.enter()?.poll_peers(self.key, peers, tolerated, branch)
    }
}
