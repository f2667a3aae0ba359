//! The owners of an endpoint, of its orders and of its calls.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::lock_api::{Mutex, MutexGuard};

use super::call::{CallKey, Role};
use super::lock::BiasedLock;
use super::order::{Closure, OrderKey};
use super::transfer::{Progress, Step};
use super::{Branch, Endpoint, Patience, Pause, Receiving, Reused, Sending, Sink, Sweep};
use crate::net::Origin;
use crate::{CallId, ContextId, Fault, Group, Rank, Region, Tag};

/// An endpoint behind its lock.
pub struct Shared {
    endpoint: Mutex<BiasedLock, Endpoint>,
    rank: Rank,
    origin: Origin,
}

impl Shared {
    /// The endpoint of `rank` in a job of `size` ranks.
    pub fn new(rank: Rank, size: usize, patience: Patience) -> Self {
        Self {
            endpoint: Mutex::new(Endpoint::new(rank, size, patience)),
            rank,
            origin: Origin::here(),
        }
    }

    /// Locks the endpoint, unless this process is a forked copy of the rank. There the lock may be
    /// held for good, and the links are the parent's.
    #[inline]
    pub fn enter(&self) -> Step<Guard<'_>> {
        if self.origin.is_forked_child() { Err(self.forked()) } else { Ok(self.lock()) }
    }

    #[cold]
    fn forked(&self) -> Box<Fault> {
        Box::new(Fault::lost(self.rank, "this process is a forked copy of it, which has no links"))
    }

    /// Locks the endpoint. What a forked child can reach must [`enter`](Self::enter) it instead.
    #[inline]
    pub fn lock(&self) -> Guard<'_> {
        Guard(self.endpoint.lock())
    }

    /// Whether the lock is held, perhaps by this very thread.
    pub fn is_locked(&self) -> bool {
        self.endpoint.is_locked()
    }
}

/// Access to an endpoint. Tasks are woken when it ends, outside the lock.
pub struct Guard<'a>(MutexGuard<'a, BiasedLock, Endpoint>);

impl Guard<'_> {
    #[inline(never)]
    fn wake(&mut self) {
        if !self.peers.wanted.is_empty() {
            self.wake_engine();
        }
        let woken = std::mem::take(&mut self.woken);
        MutexGuard::unlocked(&mut self.0, || woken.into_iter().for_each(Waker::wake));
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.woken.is_empty() || !self.peers.wanted.is_empty() {
            self.wake();
        }
    }
}

impl Deref for Guard<'_> {
    type Target = Endpoint;

    #[inline]
    fn deref(&self) -> &Endpoint {
        &self.0
    }
}

impl DerefMut for Guard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Endpoint {
        &mut self.0
    }
}

/// An open order of calls among a group. Dropping it cancels what peers still wait for.
///
/// `X` is whatever its owner wants to live for as long as its calls do.
pub struct Scope<X: ?Sized = dyn Send + Sync> {
    shared: Arc<Shared>,
    key: OrderKey,
    context: ContextId,
    group: Group,
    /// The owner's part, which is dropped after the order is closed.
    pub extra: X,
}

impl<X> Scope<X> {
    /// Opens `context` among `group`, whose ranks are the job's.
    ///
    /// # Errors
    /// The context has been opened before, or has expired.
    pub fn open(
        shared: Arc<Shared>,
        context: ContextId,
        group: Group,
        extra: X,
    ) -> Result<Self, Reused> {
        let key = match shared.enter() {
            Ok(mut endpoint) => endpoint.open(context, group.clone())?,
            Err(_) => OrderKey(usize::MAX),
        };
        Ok(Self { shared, key, context, group, extra })
    }
}

impl<X: ?Sized> Scope<X> {
    /// The order's name.
    pub fn context(&self) -> ContextId {
        self.context
    }

    /// The ranks of the job that share the order.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// Makes this rank lost to the group once the scope is dropped, in place of cancelling.
    pub fn leave_on_drop(&self) {
        if let Ok(mut endpoint) = self.shared.enter() {
            endpoint.orders.slab[self.key.0].closure = Closure::Left;
        }
    }

    /// Fails the calls so far, and restarts the order where every rank that does so restarts it.
    pub fn realign(&self) {
        if let Ok(mut endpoint) = self.shared.enter() {
            endpoint.realign(self.key);
        }
    }

    /// Takes the next place in the order. The call lasts until [`Operation::end`].
    #[inline]
    pub fn begin(&self, tag: Tag, deadline: Option<Instant>) -> Ticket {
        let Ok(mut endpoint) = self.shared.enter() else { return Ticket::VOID };
        let (key, sequence) = endpoint.begin(self.key, tag, deadline);
        Ticket { key, sequence }
    }

    /// Begins a call of this rank's alone. An `idle` one is never reported as stalled.
    pub fn begin_private(&self, tag: Tag, deadline: Option<Instant>, idle: bool) -> Ticket {
        let role = if idle { Role::Idle } else { Role::Private };
        let Ok(mut endpoint) = self.shared.enter() else { return Ticket::VOID };
        Ticket { key: endpoint.begin_private(self.key, role, tag, deadline), sequence: 0 }
    }

    /// The call that `ticket` stands for, which must be one of this scope's that has not ended.
    #[inline]
    pub fn operation(&self, ticket: Ticket) -> Operation<'_> {
        Operation { shared: &self.shared, key: ticket.key }
    }

    /// The name that all ranks have for the call of `ticket`.
    pub fn call_id(&self, ticket: Ticket) -> CallId {
        CallId { context: self.context, sequence: ticket.sequence }
    }
}

impl<X: ?Sized> Drop for Scope<X> {
    fn drop(&mut self) {
        if let Ok(mut endpoint) = self.shared.enter() {
            endpoint.close(self.key);
        }
    }
}

/// Stands for a call that has begun.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    key: CallKey,
    sequence: u64,
}

impl Ticket {
    /// What a forked child gets. Its transfers all fail.
    const VOID: Self = Self { key: CallKey(usize::MAX), sequence: 0 };
}

/// Drives one call. A closure that is lent bytes runs under the endpoint's lock.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub(super) shared: &'a Shared,
    pub(super) key: CallKey,
}

impl Operation<'_> {
    /// Goes on sending `data`, which must be equally long each time.
    #[inline]
    pub fn poll_send(&self, sending: &mut Sending, data: &[u8], branch: Branch<'_>) -> Poll<Step> {
        let mut endpoint = self.shared.enter()?;
        if endpoint.send_at_once(self.key, sending, data) {
            return Poll::Ready(Ok(()));
        }
        let step =
            |endpoint: &mut Endpoint, sending: &mut _| endpoint.send_some(self.key, sending, data);
        endpoint.poll_transfer(self.key, sending, branch, step)
    }

    /// Goes on sending `data` and overwriting it with the receiver's answers.
    pub fn poll_ask(
        &self,
        sending: &mut Sending,
        data: &mut [u8],
        branch: Branch<'_>,
    ) -> Poll<Step> {
        let step =
            |endpoint: &mut Endpoint, sending: &mut _| endpoint.ask_some(self.key, sending, data);
        self.shared.enter()?.poll_transfer(self.key, sending, branch, step)
    }

    /// Goes on receiving into `sink`.
    #[inline]
    pub fn poll_receive(
        &self,
        receiving: &mut Receiving,
        mut sink: Sink<impl FnMut(usize, &mut [u8])>,
        branch: Branch<'_>,
    ) -> Poll<Step> {
        let mut endpoint = self.shared.enter()?;
        if endpoint.receive_at_once(self.key, receiving, &mut sink) {
            return Poll::Ready(Ok(()));
        }
        let step = |endpoint: &mut Endpoint, receiving: &mut _| {
            endpoint.receive_some(self.key, receiving, &mut sink)
        };
        endpoint.poll_transfer(self.key, receiving, branch, step)
    }

    /// Lets links use `region` in place. Its buffer must outlast the call, and be dropped unless the
    /// call succeeds.
    pub fn pin(&self, region: &Arc<Region>) {
        if let Ok(mut endpoint) = self.shared.enter() {
            endpoint.calls[self.key.0].regions.push(region.clone());
        }
    }

    /// Gives up a [`Sending`] or a [`Receiving`]. If the peer may know of it, the call fails.
    #[inline]
    pub fn abandon(&self, transfer: &mut impl AsMut<Progress>) {
        let progress = transfer.as_mut();
        if progress.ticket.is_some()
            && let Ok(mut endpoint) = self.shared.enter()
        {
            endpoint.abandon(self.key, progress);
        }
    }

    /// The fault that fails all of the call's transfers, if there is one.
    pub fn fault(&self) -> Option<Fault> {
        self.shared.enter().map_or_else(
            |forked| Some(*forked),
            |endpoint| endpoint.calls[self.key.0].fatal().or(endpoint.peers.left.as_ref()).cloned(),
        )
    }

    /// Whether `peer` has died or left, as opposed to having only ended this call.
    pub fn has_left(&self, peer: Rank) -> bool {
        self.shared.enter().is_ok_and(|endpoint| endpoint.has_left(self.key, peer))
    }

    /// Waits for [`fault`](Self::fault), without reading any link.
    pub fn poll_fault(&self, waker: &Waker) -> Poll<Fault> {
        match self.shared.enter() {
            Ok(mut endpoint) => endpoint.poll_fault(self.key, waker),
            Err(forked) => Poll::Ready(*forked),
        }
    }

    /// The tags of the order's last few calls before this one.
    pub fn earlier_tags(&self) -> Vec<Tag> {
        let Ok(endpoint) = self.shared.enter() else { return Vec::new() };
        let call = &endpoint.calls[self.key.0];
        let order = &endpoint.orders.slab[call.order.0];
        order.tags_before(if call.role == Role::Shared { call.id.sequence } else { order.next })
    }

    /// Says that the call is being polled again, having `waited` since it paused.
    pub fn resume(&self, waker: &Waker, waited: Duration) {
        if let Ok(mut endpoint) = self.shared.enter() {
            endpoint.resume(self.key, waker, waited);
        }
    }

    /// Reads the links that the call waits on, up to `tries` times while they are quiet. `decide` may
    /// then pause the call, in which case it must return `Pending` and later [`resume`](Self::resume).
    #[inline]
    pub fn sweep(
        &self,
        waker: &Waker,
        tries: u32,
        decide: impl FnOnce(Sweep) -> Option<Pause>,
    ) -> Option<Pause> {
        let Ok(mut endpoint) = self.shared.enter() else { return Some(Pause::Sleep) };
        let mut found = endpoint.sweep(self.key);
        for _ in 1..tries {
            if found != Sweep::Quiet {
                break;
            }
            found = endpoint.sweep(self.key);
        }
        decide(found).inspect(|&pause| endpoint.pause(self.key, waker, pause))
    }

    /// Ends the call, which has succeeded.
    #[inline]
    pub fn end(self) {
        if let Ok(mut endpoint) = self.shared.enter() {
            endpoint.end(self.key, None);
        }
    }

    /// Ends the call, which has failed. Peers are told the fault that failed a transfer, if one did
    /// and `relay` is set, and else that this rank cancelled for `reason`.
    #[cold]
    pub fn abort(self, relay: bool, reason: &dyn std::fmt::Display) {
        let own = reason.to_string();
        let Ok(mut endpoint) = self.shared.enter() else { return };
        let trouble = endpoint.calls[self.key.0].trouble.as_ref().filter(|_| relay);
        let known = trouble.and_then(|trouble| trouble.reported.clone().or(trouble.fatal.clone()));
        let fault = known.unwrap_or_else(|| Fault::cancelled(endpoint.rank, own));
        endpoint.end(self.key, Some(fault));
    }
}
