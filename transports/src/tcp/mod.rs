//! Frames over a TCP connection: each is its encoded header, then its payload.

mod inbox;
mod kernel;
mod outbox;
#[cfg(test)]
mod tests;
mod watch;

use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::task::Waker;
use std::time::Duration;

use self::inbox::Inbox;
use self::outbox::Outbox;
pub(crate) use self::watch::{HostWatch, MIN_LOST_AFTER};
use crate::ending::{closed, is_transient, report};
use crate::net::Private;
use crate::{Frame, Header, Limits, Link, LinkKind};

/// What the chunks of all of a rank's links add up to, beyond the smallest size. A link's buffers
/// hold three chunks.
const CHUNK_BUDGET: usize = 2 << 20;
const MIN_CHUNK: usize = 16 << 10;
/// The kernel sends packets of just under 64 KiB. This fills five, where 256 KiB would spill into a fifth.
const MAX_CHUNK: usize = 5 * (63 << 10);
/// Only the kernel's buffers hold a window, so it need not shrink with the chunk.
const WINDOW: usize = 4 << 20;
/// Bounds the work of one call to `linger`.
const DISCARDS_PER_CALL: usize = 1024;

fn limits(job_size: usize) -> Limits {
    let chunk = MAX_CHUNK.min(1 << (CHUNK_BUDGET / job_size).max(MIN_CHUNK).ilog2());
    Limits { chunk, window: WINDOW / chunk * chunk }
}

pub(crate) struct TcpLink {
    socket: Private<TcpStream>,
    limits: Limits,
    inbox: Inbox,
    outbox: Outbox,
    watch: HostWatch,
    /// Why nothing more can be sent. `peek` reports it after all that arrived.
    failure: Option<io::Error>,
    /// Whether `send` or `flush` fell short, so that `arm` owes news of room.
    awaits_room: bool,
    is_shut_down: bool,
}

impl TcpLink {
    pub(crate) fn new(
        socket: Private<TcpStream>,
        job_size: usize,
        lost_after: Duration,
    ) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        let limits = limits(job_size);
        Ok(Self {
            watch: HostWatch::new(socket.as_fd(), lost_after)?,
            socket,
            limits,
            inbox: Inbox::new(limits.chunk),
            outbox: Outbox::new(limits.chunk),
            failure: None,
            awaits_room: false,
            is_shut_down: false,
        })
    }

    /// Runs a step that returns whether it got through. A failed link swallows everything.
    fn write(&mut self, step: impl FnOnce(&mut Outbox, &TcpStream) -> io::Result<bool>) -> bool {
        if self.failure.is_some() {
            return true;
        }
        let is_done = step(&mut self.outbox, &self.socket).unwrap_or_else(|error| {
            self.failure = Some(error);
            true
        });
        self.awaits_room |= !is_done;
        is_done
    }

    /// Reads once, and returns whether anything came.
    fn read(&mut self) -> io::Result<bool> {
        if count_read(self.inbox.fill(&*self.socket), &mut self.failure) > 0 {
            return Ok(true);
        }
        self.failure.as_ref().map_or(Ok(false), |failure| Err(report(failure)))
    }
}

impl Link for TcpLink {
    fn kind(&self) -> LinkKind {
        LinkKind::Tcp
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn send(&mut self, header: &Header, payload: &[u8]) -> bool {
        debug_assert!(payload.len() <= self.limits.chunk);
        self.write(|outbox, socket| outbox.send(socket, &header.encode(payload.len()), payload))
    }

    fn flush(&mut self) -> bool {
        self.write(Outbox::flush)
    }

    fn peek(&mut self) -> io::Result<Option<Frame<'_>>> {
        if !self.inbox.has_frame()? && !self.read()? {
            return Ok(None);
        }
        self.inbox.frame()
    }

    fn advance(&mut self) {
        self.inbox.advance();
    }

    fn turn_back(&mut self, header: &Header) -> bool {
        let (None, Ok(Some(Frame { payload, .. }))) = (&self.failure, self.inbox.frame()) else {
            return false;
        };
        let sent = self.outbox.send(&self.socket, &header.encode(payload.len()), payload);
        let is_sent = self.write(|_, _| sent);
        if is_sent {
            self.advance();
        }
        is_sent
    }

    fn read_into(&mut self, header: &Header, room: &mut [u8]) -> Option<usize> {
        self.inbox.awaited = Some((*header, room.len()));
        // `peek` reports any error again.
        self.inbox.has_frame().ok()?;
        if !self.inbox.has_header() && self.read().ok()? {
            self.inbox.has_frame().ok()?;
        }
        if !self.inbox.is_awaited() {
            return (!self.inbox.has_header()).then_some(0);
        }
        let Self { inbox, socket, failure, .. } = self;
        Some(inbox.pour(room, |rest| count_read((&**socket).read(rest), failure)))
    }

    fn arm(&mut self, _engine: &Waker) -> bool {
        if self.awaits_room && self.flush() {
            self.awaits_room = false;
            return false;
        }
        // Only a read that finds nothing makes the next byte an edge.
        matches!(self.inbox.has_frame(), Ok(false)) && matches!(self.read(), Ok(false))
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.socket.as_fd()]
    }

    fn notice(&mut self) {
        // The receiver may not be polling, and whole frames are cheaper to set aside.
        self.inbox.awaited = None;
        if let Err(error) = self.watch.check(self.socket.as_fd()) {
            self.failure.get_or_insert(error);
        }
    }

    fn linger(&mut self) -> bool {
        // Two ranks that leave with full buffers would otherwise wait for each other.
        for _ in 0..DISCARDS_PER_CALL {
            match self.peek() {
                Ok(Some(_)) => self.advance(),
                Ok(None) => break,
                Err(_) => return true,
            }
        }
        self.notice();
        if !self.flush() {
            return false;
        }
        if !self.is_shut_down {
            self.is_shut_down = true;
            self.write(|_, socket| socket.shutdown(Shutdown::Write).map(|()| true));
        }
        self.failure.is_some() || kernel::has_delivered_all(self.socket.as_fd())
    }
}

/// How many bytes a read gave. If it shows that no more will come, `failure` says why.
fn count_read(read: io::Result<usize>, failure: &mut Option<io::Error>) -> usize {
    match read {
        Ok(0) => _ = failure.get_or_insert_with(closed),
        Ok(count) => return count,
        Err(error) if is_transient(&error) => {}
        Err(error) => _ = failure.get_or_insert(error),
    }
    0
}
