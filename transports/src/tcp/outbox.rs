//! Turns frames into as few writes and copies as possible.

use std::io::{self, IoSlice};
use std::net::TcpStream;

use socket2::SockRef;

use crate::Header;
use crate::ending::is_transient;

/// Frames are held back while they add up to no more than this: the copy is cheaper than a write.
const BATCH: usize = 8 << 10;

pub(super) struct Outbox {
    /// A batch of small frames, or the tail of a short write.
    held: Vec<u8>,
    /// How much of `held` the kernel has taken.
    written: usize,
    /// Whether the kernel left some of the last write, in which case no frame is taken.
    is_backlogged: bool,
    max_payload: usize,
}

impl Outbox {
    pub(super) fn new(max_payload: usize) -> Self {
        Self { held: Vec::new(), written: 0, is_backlogged: false, max_payload }
    }

    /// Takes the whole frame, or returns `false`.
    pub(super) fn send(
        &mut self,
        socket: &TcpStream,
        header: &[u8; Header::BYTES],
        payload: &[u8],
    ) -> io::Result<bool> {
        if self.is_backlogged && !self.flush(socket)? {
            return Ok(false);
        }
        let (held, frame) = (self.held.len(), header.len() + payload.len());
        let mut taken = 0;
        if held + frame > BATCH {
            let parts = [&self.held[..], header, payload].map(IoSlice::new);
            let sent = SockRef::from(socket).send_vectored_with_flags(&parts, libc::MSG_NOSIGNAL);
            let count = zero_if_full(sent)?;
            self.mark_written(count.min(held));
            taken = count.saturating_sub(held);
            self.is_backlogged = taken < frame;
            if self.is_backlogged {
                // Growth by doubling could take twice the link's share of memory.
                self.held.reserve_exact(BATCH + header.len() + self.max_payload - self.held.len());
            }
        }
        self.held.extend_from_slice(&header[taken.min(header.len())..]);
        self.held.extend_from_slice(&payload[taken.saturating_sub(header.len())..]);
        Ok(true)
    }

    /// Returns whether the kernel has everything.
    pub(super) fn flush(&mut self, socket: &TcpStream) -> io::Result<bool> {
        if !self.held.is_empty() {
            let rest = &self.held[self.written..];
            let sent = SockRef::from(socket).send_with_flags(rest, libc::MSG_NOSIGNAL);
            self.mark_written(zero_if_full(sent)?);
            self.is_backlogged = !self.held.is_empty();
        }
        Ok(!self.is_backlogged)
    }

    fn mark_written(&mut self, count: usize) {
        self.written += count;
        if self.written == self.held.len() {
            self.held.clear();
            self.written = 0;
        }
    }
}

fn zero_if_full(sent: io::Result<usize>) -> io::Result<usize> {
    sent.or_else(|error| if is_transient(&error) { Ok(0) } else { Err(error) })
}
