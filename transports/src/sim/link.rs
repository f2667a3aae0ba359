//! One end of a simulated link.

use std::io;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use super::network::{Network, PipeId};
use crate::local::LocalLink;
use crate::{Frame, Header, Limits, Link, LinkKind, Rank};

/// Sends into the network, and reads a local link that the network delivers to.
pub(super) struct SimLink {
    network: Arc<Mutex<Network>>,
    outgoing: PipeId,
    arrived: LocalLink,
}

impl SimLink {
    pub(super) fn pair(
        network: &Arc<Mutex<Network>>,
        [near, far]: [Rank; 2],
        hosts: &[u32],
        limits: Limits,
    ) -> (Self, Self) {
        let lay = |from: Rank, to: Rank| {
            let (outlet, arrived) = LocalLink::pair(limits);
            let card = (hosts[from] != hosts[to]).then_some(hosts[from]);
            (network.lock().lay(from, to, card, outlet), arrived)
        };
        let ((there, at_far), (back, at_near)) = (lay(near, far), lay(far, near));
        let end = |outgoing, arrived| Self { network: network.clone(), outgoing, arrived };
        (end(there, at_near), end(back, at_far))
    }
}

impl Link for SimLink {
    fn kind(&self) -> LinkKind {
        LinkKind::Sim
    }

    fn limits(&self) -> Limits {
        self.arrived.limits()
    }

    fn send(&mut self, header: &Header, payload: &[u8]) -> bool {
        self.network.lock().send(self.outgoing, header, payload);
        true
    }

    fn flush(&mut self) -> bool {
        true
    }

    fn peek(&mut self) -> io::Result<Option<Frame<'_>>> {
        self.arrived.peek()
    }

    fn advance(&mut self) {
        self.arrived.advance();
    }

    fn arm(&mut self, engine: &Waker) -> bool {
        self.arrived.arm(engine)
    }
}

impl Drop for SimLink {
    fn drop(&mut self) {
        self.network.lock().close(self.outgoing);
    }
}
