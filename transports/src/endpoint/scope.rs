//! The owners of an order: the handles to it, and its calls.
//!
//! An `Arc` would cost each call two atomic instructions. But a call takes the endpoint's lock as it
//! begins and ends, so it is counted there. The rules:
//!
//! 1. Each [`Ticket`] is one of its order's `holders`, and all of the [`Scope`]s together are one.
//! 2. Whoever takes `holders` to zero closes the order, and frees its [`Opened`] once unlocked.
//! 3. A forked child cannot take the lock, so it counts nothing and frees nothing.

use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use super::call::{CallKey, Role};
use super::order::{Closure, OrderKey};
use super::{Endpoint, Operation, Reused, Shared};
use crate::{CallId, ContextId, Group, Tag};

/// An open order of calls among a group.
pub struct Opened<X> {
    shared: Arc<Shared>,
    key: OrderKey,
    context: ContextId,
    group: Group,
    scopes: AtomicUsize,
    /// Whatever its owner wants to live as long as the order. It is dropped after that is closed.
    pub extra: X,
}

impl<X> Opened<X> {
    /// The order's name.
    pub fn context(&self) -> ContextId {
        self.context
    }

    /// The ranks of the job that share the order.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// Makes this rank lost to the group once the order is closed, in place of cancelling.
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
}

/// One holder's pointer to an order.
struct Hold<X>(NonNull<Opened<X>>);

// SAFETY: as with an `Arc`, holders share the `X`, and any of them may drop it.
unsafe impl<X: Send + Sync> Send for Hold<X> {}
// SAFETY: as above.
unsafe impl<X: Send + Sync> Sync for Hold<X> {}

impl<X> Hold<X> {
    #[inline]
    fn get(&self) -> &Opened<X> {
        // SAFETY: the order is not freed while this holder is counted.
        unsafe { self.0.as_ref() }
    }

    /// Stops counting as a holder by `release`, which returns whether this was the last.
    ///
    /// # Safety
    /// The hold is counted, and is not used again.
    #[inline(always)]
    unsafe fn release(&self, release: impl FnOnce(&mut Endpoint, OrderKey) -> bool) {
        let Opened { ref shared, key, .. } = *self.get();
        let Ok(mut endpoint) = shared.enter() else { return };
        if release(&mut endpoint, key) {
            endpoint.close(key);
            drop(endpoint);
            // SAFETY: it came from a box, and the lock has ordered all other holders' uses before this.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

/// A handle to an order. Once its clones and its calls are gone too, the order is closed, which
/// cancels what peers still wait for.
pub struct Scope<X>(Hold<X>);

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
        let opened = Opened { shared, key, context, group, scopes: AtomicUsize::new(1), extra };
        Ok(Self(Hold(Box::leak(Box::new(opened)).into())))
    }

    /// Takes the next place in the order.
    #[inline(always)]
    pub fn begin(&self, tag: Tag, deadline: Option<Instant>) -> Ticket<X> {
        self.ticket(
            #[inline(always)]
            |endpoint| endpoint.begin(self.key, tag, deadline),
        )
    }

    /// Begins a call of this rank's alone. An `idle` one is never reported as stalled.
    pub fn begin_private(&self, tag: Tag, deadline: Option<Instant>, idle: bool) -> Ticket<X> {
        let role = if idle { Role::Idle } else { Role::Private };
        self.ticket(|endpoint| endpoint.begin_private(self.key, role, tag, deadline))
    }

    #[inline(always)]
    fn ticket(&self, begin: impl FnOnce(&mut Endpoint) -> CallKey) -> Ticket<X> {
        // In a forked child, every use of the key is refused.
        let key = match self.shared.enter() {
            Ok(mut endpoint) => begin(&mut endpoint),
            Err(_) => CallKey(usize::MAX),
        };
        Ticket { hold: Hold(self.0.0), key }
    }
}

impl<X> Deref for Scope<X> {
    type Target = Opened<X>;

    #[inline]
    fn deref(&self) -> &Opened<X> {
        self.0.get()
    }
}

impl<X> Clone for Scope<X> {
    #[inline]
    fn clone(&self) -> Self {
        assert!(self.scopes.fetch_add(1, Ordering::Relaxed) < usize::MAX / 2, "too many handles");
        Self(Hold(self.0.0))
    }
}

impl<X> Drop for Scope<X> {
    fn drop(&mut self) {
        if self.scopes.fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: this was the last of the scopes, and only a scope can make another.
            unsafe { self.0.release(Endpoint::release) }
        }
    }
}

/// A call that has begun. It is cancelled if it is dropped before it has ended.
pub struct Ticket<X> {
    hold: Hold<X>,
    key: CallKey,
}

impl<X> Ticket<X> {
    /// The order that the call was made in.
    #[inline]
    pub fn order(&self) -> &Opened<X> {
        self.hold.get()
    }

    /// What drives the call.
    #[inline]
    pub fn operation(&self) -> Operation<'_> {
        Operation { shared: &self.order().shared, key: self.key }
    }

    /// The name that all ranks have for the call.
    pub fn id(&self) -> CallId {
        let endpoint = self.order().shared.enter();
        endpoint.map(|endpoint| endpoint.calls[self.key.0].id).unwrap_or_default()
    }

    /// Ends the call, which has succeeded.
    #[inline]
    pub fn end(self) {
        let this = ManuallyDrop::new(self);
        // SAFETY: the ticket is consumed.
        unsafe {
            this.hold.release(
                #[inline(always)]
                |endpoint, order| endpoint.finish(this.key, order),
            )
        }
    }

    /// Ends the call, which has failed. Peers are told the fault that failed a transfer, if one did
    /// and `relay` is set, and else that this rank cancelled for `reason`.
    #[cold]
    pub fn abort(self, relay: bool, reason: &dyn Display) {
        let (reason, this) = (reason.to_string(), ManuallyDrop::new(self));
        // SAFETY: the ticket is consumed.
        unsafe { this.hold.release(|endpoint, _| endpoint.abort(this.key, relay, reason)) }
    }
}

impl<X> Drop for Ticket<X> {
    #[cold]
    fn drop(&mut self) {
        let reason = if std::thread::panicking() { "it panicked" } else { "it dropped the future" };
        // SAFETY: the ticket is being dropped.
        unsafe { self.hold.release(|endpoint, _| endpoint.abort(self.key, false, reason.into())) }
    }
}
