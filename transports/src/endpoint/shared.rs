//! An endpoint behind its lock.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::task::Waker;

use super::lock::{BiasedLock, Held};
use super::transfer::Step;
use super::{Endpoint, Patience};
use crate::net::Origin;
use crate::{Fault, Rank};

/// An endpoint behind its lock.
pub struct Shared {
    endpoint: BiasedLock<Endpoint>,
    rank: Rank,
    origin: Origin,
}

impl Shared {
    /// The endpoint of `rank` in a job of `size` ranks.
    pub fn new(rank: Rank, size: usize, patience: Patience) -> Self {
        let endpoint = BiasedLock::new(Endpoint::new(rank, size, patience));
        Self { endpoint, rank, origin: Origin::here() }
    }

    /// Locks the endpoint, unless this process is a forked copy of the rank. There the lock may be
    /// held for good, and the links are the parent's.
    #[inline]
    pub fn enter(&self) -> Step<Guard<'_>> {
        if self.origin.is_forked_child() { Err(self.forked()) } else { Ok(self.lock()) }
    }

    /// As [`enter`](Self::enter), for work that leaves no task to wake.
    #[inline(always)]
    pub(super) fn enter_quietly(&self) -> Option<Held<'_, Endpoint>> {
        if self.origin.is_forked_child() { None } else { Some(self.endpoint.lock()) }
    }

    #[cold]
    fn forked(&self) -> Box<Fault> {
        Box::new(Fault::lost(self.rank, "this process is a forked copy of it, which has no links"))
    }

    /// Locks the endpoint. What a forked child can reach must [`enter`](Self::enter) it instead.
    #[inline]
    pub fn lock(&self) -> Guard<'_> {
        Guard(ManuallyDrop::new(self.endpoint.lock()))
    }

    /// Whether the lock is held, perhaps by this very thread.
    pub fn is_locked(&self) -> bool {
        self.endpoint.is_locked()
    }
}

/// Access to an endpoint. Tasks are woken when it ends, outside the lock.
pub struct Guard<'a>(ManuallyDrop<Held<'a, Endpoint>>);

#[inline(never)]
fn unlock_and_wake(mut endpoint: Held<'_, Endpoint>) {
    if !endpoint.peers.wanted.is_empty() {
        endpoint.wake_engine();
    }
    let woken = std::mem::take(&mut endpoint.woken);
    drop(endpoint);
    woken.into_iter().for_each(Waker::wake);
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let endpoint = unsafe { ManuallyDrop::take(&mut self.0) };
        if !endpoint.woken.is_empty() || !endpoint.peers.wanted.is_empty() {
            unlock_and_wake(endpoint);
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
