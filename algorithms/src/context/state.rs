//! What the primitives of one call share with whoever polls it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::task::Waker;

use allhands_transports::{Branch, Fault, Operation};

use super::Context;
use crate::{CallKind, Chain, Error, Signature, Team};

/// A call under way, as its driver sees it. Programs do not need this.
pub struct CallState<'a> {
    pub(super) operation: Operation<'a>,
    pub(super) signature: &'a Signature,
    pub(super) team: &'a Team,
    pub(super) chain: &'a Chain,
    /// The state of the whole call, if this is a view of it. The fields below count only there.
    pub(super) whole: Option<&'a Self>,
    /// Identifies the waker that the driver polls with.
    driver: AtomicPtr<()>,
    /// A counter has moved since the driver last looked.
    counted: AtomicBool,
}

impl<'a> CallState<'a> {
    /// The state of `operation`, a call with this `signature` among `team`.
    #[inline]
    pub fn new(
        operation: Operation<'a>,
        signature: &'a Signature,
        team: &'a Team,
        chain: &'a Chain,
    ) -> Self {
        Self {
            operation,
            signature,
            team,
            chain,
            whole: None,
            driver: AtomicPtr::default(),
            counted: AtomicBool::new(false),
        }
    }

    pub(super) fn narrowed(&'a self, team: &'a Team) -> Self {
        Self {
            whole: Some(self.root()),
            ..Self::new(self.operation, self.signature, team, self.chain)
        }
    }

    #[inline]
    fn root(&self) -> &Self {
        self.whole.unwrap_or(self)
    }

    /// Has the driver poll the call again without waiting for a peer.
    #[inline]
    pub(super) fn stir(&self) {
        self.root().counted.store(true, Relaxed);
    }

    /// The context of the call.
    #[inline]
    pub fn context(&self) -> Context<'_> {
        Context { state: self, step: 0 }
    }

    /// The call's side of the endpoint.
    #[inline]
    pub fn operation(&self) -> Operation<'a> {
        self.operation
    }

    /// Promises to poll the call with `waker` whenever it can go on, so that primitives which are
    /// given that same waker need not keep it.
    #[inline]
    pub fn drive_with(&self, waker: &Waker) {
        self.driver.store(waker.data().cast_mut(), Relaxed);
    }

    /// Whether a trigger may have become due since the last time that this was asked.
    #[inline]
    pub fn take_counted(&self) -> bool {
        let counted = self.counted.load(Relaxed);
        self.counted.store(false, Relaxed);
        counted
    }

    /// `waker`, unless it is the driver's own.
    #[inline]
    pub fn branch<'w>(&self, waker: &'w Waker) -> Branch<'w> {
        (waker.data() != self.root().driver.load(Relaxed)).then_some(waker)
    }

    /// The error that `fault` is to the caller.
    #[cold]
    pub fn error(&self, fault: Fault) -> Error {
        let own = self.signature;
        let local = |rank| self.root().team.members().position(rank).unwrap_or(rank);
        let (call, is_of_a_message) = (Box::new(*own), own.kind() == CallKind::Recv);
        match fault {
            Fault::Lost { rank, reason } => Error::PeerLost { rank: local(rank), call, reason },
            Fault::Left { rank } => {
                let reason = "it dropped the communicator".into();
                Error::PeerLost { rank: local(rank), call, reason }
            }
            Fault::Cancelled { rank, reason } => {
                Error::Cancelled { rank: local(rank), call, reason }
            }
            Fault::Mismatch { ranks, tags } => {
                let calls = Box::new(tags.map(|tag| Signature::unpack(tag, own)));
                Error::Mismatch { ranks: ranks.map(local), calls, is_of_a_message }
            }
            Fault::Length { ranks, lengths: [sent, expected] } => {
                let message = |kind, bytes| Signature::new(kind).of::<u8>().count(bytes);
                let calls = [message(CallKind::Send, sent), message(CallKind::Recv, expected)];
                Error::Mismatch { ranks: ranks.map(local), calls: Box::new(calls), is_of_a_message }
            }
            Fault::Timeout { late, waited } => {
                let earlier = self.operation.earlier_tags().into_iter();
                let recent = earlier.map(|tag| Signature::unpack(tag, own)).collect();
                Error::Timeout {
                    ranks: late.into_iter().map(local).collect(),
                    call,
                    waited,
                    recent,
                }
            }
        }
    }
}
