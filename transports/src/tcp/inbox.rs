//! Cuts a byte stream into frames, in a buffer where no payload is ever moved.
//!
//! A read may fill the *front* of the buffer, which has room for one longest frame or many short
//! ones. Past the front it takes only the rest of the frame under way and one more header. So every
//! frame starts within the front, and all that is ever moved back to the start is that one header.

use std::io::{self, Read};

use crate::frame::violation;
use crate::{Frame, Header, Limits};

pub(super) struct Inbox {
    /// Empty until the first read.
    bytes: Vec<u8>,
    max_payload: usize,
    /// Where the front starts, chosen so that the first payload begins a cache line.
    base: usize,
    /// The oldest frame's first byte.
    start: usize,
    /// One past the last byte read.
    end: usize,
    /// The oldest frame's header and payload length, once they have arrived.
    oldest: Option<(Header, usize)>,
}

impl Inbox {
    pub(super) fn new(max_payload: usize) -> Self {
        Self { bytes: Vec::new(), max_payload, base: 0, start: 0, end: 0, oldest: None }
    }

    /// Whether the oldest frame has arrived whole.
    pub(super) fn has_frame(&mut self) -> io::Result<bool> {
        if self.oldest.is_none()
            && let Some(bytes) = self.bytes[self.start..self.end].first_chunk()
        {
            let (header, length) = Header::decode(bytes)?;
            if length > self.max_payload {
                return Err(violation("a frame longer than the link's chunks"));
            }
            self.oldest = Some((header, length));
        }
        Ok(self.frame_end() <= self.end)
    }

    pub(super) fn frame(&mut self) -> io::Result<Option<Frame<'_>>> {
        let is_whole = self.has_frame()?;
        let payload = self.start + Header::BYTES..self.frame_end();
        let oldest = self.oldest.filter(|_| is_whole);
        Ok(oldest.map(|(header, _)| Frame { header, payload: &mut self.bytes[payload] }))
    }

    pub(super) fn advance(&mut self) {
        debug_assert!(self.frame_end() <= self.end, "there is no frame to discard");
        self.start = self.frame_end();
        self.oldest = None;
    }

    /// Makes one read, after `has_frame` has returned `false`.
    pub(super) fn fill(&mut self, mut source: impl Read) -> io::Result<usize> {
        let front = self.max_payload + 2 * Header::BYTES;
        if self.bytes.is_empty() {
            self.bytes = vec![0; Limits::GRAIN + 2 * front];
            self.base = self.bytes[Header::BYTES..].as_ptr().addr().wrapping_neg() % Limits::GRAIN;
        }
        let waiting = self.end - self.start;
        if waiting <= Header::BYTES {
            self.bytes.copy_within(self.start..self.end, self.base);
            (self.start, self.end) = (self.base, self.base + waiting);
        }
        let limit = (self.base + front).max(self.frame_end() + Header::BYTES);
        let count = source.read(&mut self.bytes[self.end..limit])?;
        self.end += count;
        Ok(count)
    }

    /// Where the oldest frame ends, as far as is known.
    fn frame_end(&self) -> usize {
        self.start + Header::BYTES + self.oldest.map_or(0, |(_, length)| length)
    }
}
