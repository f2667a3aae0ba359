//! Counting a communicator's requests, so that closing it can wait for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use allhands_transports::Scope;
use tokio::sync::Notify;

use crate::Communicator;
use crate::communicator::Seat;
use crate::engine::Engine;

#[derive(Default)]
pub(crate) struct InFlight {
    requests: AtomicUsize,
    closers: AtomicUsize,
    none_left: Notify,
}

impl Seat {
    /// Waits for the order's requests, none of which runs in a forked child.
    pub(crate) async fn requests_finished(&self) {
        let in_flight = &self.requests;
        in_flight.closers.fetch_add(1, SeqCst);
        while !self.home.engine.is_inherited() {
            let none_left = in_flight.none_left.notified();
            if in_flight.requests.load(SeqCst) == 0 {
                return;
            }
            none_left.await;
        }
    }
}

/// One request, counted for as long as this lives.
pub(super) struct Counted(Scope<Seat>);

impl Counted {
    pub(super) fn new(world: &Communicator) -> Self {
        world.scope.extra.requests.requests.fetch_add(1, SeqCst);
        Self(world.scope.clone())
    }

    pub(super) fn engine(&self) -> &Arc<Engine> {
        &self.0.extra.home.engine
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let in_flight = &self.0.extra.requests;
        if in_flight.requests.fetch_sub(1, SeqCst) == 1 && in_flight.closers.load(SeqCst) > 0 {
            in_flight.none_left.notify_waiters();
        }
    }
}
