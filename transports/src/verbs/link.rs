//! One end of an RDMA link.

use std::io::{self, Read};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::task::Waker;

use super::incoming::Incoming;
use super::outgoing::{MAX_WRITES, Outgoing};
use super::pool::Share;
use super::raw::{Completion, Depths, QueuePair, Target};
use super::ring::{MAX_FRAMES, News, REPORTS_PER_TURN, Ring};
use crate::frame::violation;
use crate::net::Private;
use crate::tcp::{self, HostWatch};
use crate::{Frame, Header, Limits, Link, LinkKind};

/// Receives are posted again in chains of this many.
const RECEIVE_BATCH: usize = 16;

/// News never finds the receiver unready. Credit bounds the news of frames, and news that only
/// returns credit returns so much that few can be on their way.
pub(super) const DEPTHS: Depths = Depths {
    writes: MAX_WRITES,
    receives: (MAX_FRAMES + REPORTS_PER_TURN + RECEIVE_BATCH).next_multiple_of(RECEIVE_BATCH),
};

/// A queue pair and the memory that it works on.
pub(super) struct Wire {
    pub(super) queue: QueuePair,
    pub(super) share: Share,
}

pub(super) struct VerbsLink {
    /// Dropped first, so that the device has let go of all memory before anything else ends.
    wire: Wire,
    ring: Ring,
    outgoing: Outgoing,
    incoming: Incoming,
    /// How many receives are missing from the queue.
    used_receives: usize,
    /// Carries nothing. A rank that only receives would otherwise never learn of a death.
    socket: Private<TcpStream>,
    watch: HostWatch,
    /// The length of the payload that last found no room.
    refused: Option<usize>,
    /// Why nothing more can be sent. `peek` reports it after all that arrived.
    failure: Option<io::Error>,
}

impl VerbsLink {
    /// Takes over a connected `wire` whose receive queue is full, and a non-blocking `socket`.
    pub(super) fn new(
        wire: Wire,
        ring: Ring,
        target: Target,
        socket: Private<TcpStream>,
        watch: HostWatch,
    ) -> Self {
        Self {
            wire,
            ring,
            outgoing: Outgoing::new(ring, target),
            incoming: Incoming::new(ring),
            used_receives: 0,
            socket,
            watch,
            refused: None,
            failure: None,
        }
    }

    /// Takes in what the device has finished.
    #[inline]
    fn poll(&mut self) {
        let Self { outgoing, incoming, used_receives, failure, .. } = self;
        self.wire.queue.completions().drain(|completion| {
            let handled = match completion {
                Completion::Written => return outgoing.handle_completion(),
                Completion::Received(immediate) => {
                    let News { extent, credit } = News::unpack(immediate);
                    *used_receives += 1;
                    incoming.handle_arrival(extent).and_then(|()| outgoing.handle_credit(credit))
                }
                Completion::Failed(error) => Err(error),
            };
            if let Err(error) = handled {
                failure.get_or_insert(error);
            }
        });
        while self.used_receives >= RECEIVE_BATCH {
            self.used_receives -= RECEIVE_BATCH;
            let posted = self.wire.queue.post_receives::<RECEIVE_BATCH>();
            self.record(posted);
        }
    }

    /// Returns credit that has found no frame to ride on.
    #[inline]
    fn settle_credit(&mut self) {
        if self.incoming.is_credit_due() && self.failure.is_none() && self.outgoing.provide_write()
        {
            self.flush();
        }
    }

    /// Whether `send` would take a payload of `length` bytes. A failed link takes everything.
    #[inline]
    fn has_room(&self, length: usize) -> bool {
        self.outgoing.has_room(length) || self.failure.is_some()
    }

    #[inline]
    fn record(&mut self, outcome: io::Result<()>) {
        if let Err(error) = outcome {
            self.failure.get_or_insert(error);
        }
    }

    fn check_socket(&mut self) -> io::Result<()> {
        match (&*self.socket).read(&mut [0]) {
            Ok(0) => Err(tcp::closed()),
            Ok(_) => Err(violation("data beside its RDMA connection")),
            Err(error) if tcp::is_transient(&error) => self.watch.check(self.socket.as_fd()),
            Err(error) => Err(error),
        }
    }
}

impl Link for VerbsLink {
    fn kind(&self) -> LinkKind {
        LinkKind::Verbs
    }

    fn limits(&self) -> Limits {
        self.ring.limits()
    }

    fn send(&mut self, header: &Header, payload: &[u8]) -> bool {
        let length = payload.len();
        if !self.has_room(length) {
            self.poll();
        }
        self.refused = (!self.has_room(length)).then_some(length);
        if self.refused.is_none() && self.failure.is_none() {
            self.outgoing.push(&mut self.wire.share, header, payload);
        }
        self.refused.is_none()
    }

    fn flush(&mut self) -> bool {
        if self.outgoing.is_holding_back() && self.failure.is_none() {
            let posted = self.outgoing.post(&mut self.wire.queue, self.incoming.take_credit());
            self.record(posted);
        }
        true
    }

    fn peek(&mut self) -> io::Result<Option<Frame<'_>>> {
        if !self.incoming.has_frame() {
            self.poll();
        }
        self.settle_credit();
        if self.incoming.has_frame() {
            return self.incoming.frame(&mut self.wire.share).map(Some);
        }
        self.failure.as_ref().map_or(Ok(None), |failure| Err(tcp::report(failure)))
    }

    fn advance(&mut self) {
        self.incoming.advance();
    }

    fn arm(&mut self, _engine: &Waker) -> bool {
        let armed = self.wire.queue.completions().arm();
        self.record(armed);
        self.poll();
        self.settle_credit();
        let found_room = self.refused.is_some_and(|length| self.has_room(length));
        if found_room {
            self.refused = None;
        }
        !(found_room || self.incoming.has_frame() || self.failure.is_some())
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.wire.queue.completions().as_fd(), self.socket.as_fd()]
    }

    fn notice(&mut self) {
        self.wire.queue.completions().acknowledge();
        let checked = self.check_socket();
        self.record(checked);
    }

    fn linger(&mut self) -> bool {
        self.notice();
        self.flush();
        self.poll();
        // A write that cannot be posted will not be confirmed either.
        self.failure.is_some() || self.outgoing.confirm(&mut self.wire.queue).unwrap_or(true)
    }
}

impl Wire {
    /// Fills the receive queue of a new pair.
    pub(super) fn new(mut queue: QueuePair, share: Share) -> io::Result<Self> {
        for _ in 0..DEPTHS.receives / RECEIVE_BATCH {
            queue.post_receives::<RECEIVE_BATCH>()?;
        }
        Ok(Self { queue, share })
    }
}
