//! Cuts a byte stream into frames, in a buffer where no payload is ever moved.
//!
//! A read may fill the *front* of the buffer, which has room for one longest frame or many short
//! ones. Past the front it takes only the rest of the frame under way and one more header. So every
//! frame starts within the front, and all that is ever moved back to the start is that one header.
//!
//! A payload that is *awaited* is better read into its receiver's own memory. Of that, the buffer takes
//! only a glimpse, which passes for a frame so that the receiver hears of it. What is left of a frame
//! after some of it has gone is a shorter frame.

use std::io::{self, Read};
use std::ops::Range;

use crate::ending::violation;
use crate::{Frame, Header};

const GLIMPSE: usize = 1024;
const PAGE: usize = 4096;

pub(super) struct Inbox {
    /// Empty until the first read.
    bytes: Vec<u8>,
    max_payload: usize,
    /// Where the front starts, chosen so that the first payload begins a page. In the kernel it tends to
    /// lie a header into one, and a copy to just beyond that is [slow](crate::bulk).
    base: usize,
    /// The oldest frame's first byte.
    start: usize,
    /// One past the last byte read.
    end: usize,
    /// The oldest frame's header and payload length, once they have arrived.
    oldest: Option<(Header, usize)>,
    /// The header of the awaited frames, and how many more bytes of them there is room for.
    pub(super) awaited: Option<(Header, usize)>,
}

impl Inbox {
    pub(super) fn new(max_payload: usize) -> Self {
        Self {
            bytes: Vec::new(),
            max_payload,
            base: 0,
            start: 0,
            end: 0,
            oldest: None,
            awaited: None,
        }
    }

    /// Whether the oldest frame has arrived whole, or in part if it is awaited.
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
        Ok(self.frame_end() <= self.end || (self.is_awaited() && !self.arrived().is_empty()))
    }

    /// Whether the oldest frame is an awaited one. It is not known to be before its header has come.
    pub(super) fn is_awaited(&self) -> bool {
        let both = self.oldest.zip(self.awaited);
        both.is_some_and(|((header, length), (awaited, room))| header == awaited && length <= room)
    }

    pub(super) fn has_header(&self) -> bool {
        self.oldest.is_some()
    }

    /// Where the oldest frame's payload is, as far as it has come.
    fn arrived(&self) -> Range<usize> {
        self.start + Header::BYTES..self.frame_end().min(self.end)
    }

    pub(super) fn frame(&mut self) -> io::Result<Option<Frame<'_>>> {
        let has_frame = self.has_frame()?;
        let (oldest, payload) = (self.oldest.filter(|_| has_frame), self.arrived());
        Ok(oldest.map(|(header, _)| Frame { header, payload: &mut self.bytes[payload] }))
    }

    pub(super) fn advance(&mut self) {
        // If the receiver has not come for a glimpse, the rest is better read whole.
        if self.frame_end() > self.end {
            self.awaited = None;
        }
        self.discard(self.arrived().len());
    }

    /// Drops the first `count` bytes of the oldest payload, among them all that are in the buffer.
    fn discard(&mut self, count: usize) {
        let Some((header, length)) = self.oldest else { return };
        if self.is_awaited() {
            let rest =
                |(header, room): (Header, usize)| (room > count).then(|| (header, room - count));
            self.awaited = self.awaited.and_then(rest);
        }
        if count == length {
            (self.start, self.oldest) = (self.arrived().end, None);
        } else {
            (self.start, self.end) = (self.base, self.base + Header::BYTES);
            self.oldest = Some((header, length - count));
        }
    }

    /// Moves the oldest payload, which is awaited, to `room` as far as the buffer and one `read` have
    /// it. Returns how far that is.
    pub(super) fn pour(&mut self, room: &mut [u8], read: impl FnOnce(&mut [u8]) -> usize) -> usize {
        let (arrived, length) = (self.arrived(), self.oldest.map_or(0, |(_, length)| length));
        let (front, rest) = room[..length].split_at_mut(arrived.len());
        front.copy_from_slice(&self.bytes[arrived]);
        let count = front.len() + if rest.is_empty() { 0 } else { read(rest) };
        self.discard(count);
        count
    }

    /// Makes one read, after `has_frame` has returned `false`.
    pub(super) fn fill(&mut self, mut source: impl Read) -> io::Result<usize> {
        let front = self.max_payload + 2 * Header::BYTES;
        if self.bytes.is_empty() {
            self.bytes = vec![0; PAGE + 2 * front];
            self.base = self.bytes[Header::BYTES..].as_ptr().addr().wrapping_neg() % PAGE;
        }
        let waiting = self.end - self.start;
        if waiting <= Header::BYTES {
            self.bytes.copy_within(self.start..self.end, self.base);
            (self.start, self.end) = (self.base, self.base + waiting);
        }
        let limit = if self.awaited.is_some() && (self.oldest.is_none() || self.is_awaited()) {
            self.base + Header::BYTES + GLIMPSE.min(self.max_payload)
        } else {
            (self.base + front).max(self.frame_end() + Header::BYTES)
        };
        let count = source.read(&mut self.bytes[self.end..limit])?;
        self.end += count;
        Ok(count)
    }

    /// Where the oldest frame ends, as far as is known.
    fn frame_end(&self) -> usize {
        self.start + Header::BYTES + self.oldest.map_or(0, |(_, length)| length)
    }
}
