//! The receiving half of a link: reads frames where the peer's writes have put them.

use std::io;

use super::pool::{Half, Share};
use super::ring::{Ring, extent};
use crate::frame::violation;
use crate::{Frame, Header};

pub(super) struct Incoming {
    ring: Ring,
    /// Where the oldest frame starts.
    position: usize,
    /// The extent of the frames that have arrived and are not yet consumed.
    unread: usize,
    /// The oldest frame's header and payload length, once they are checked.
    oldest: Option<(Header, usize)>,
    /// The cost of the consumed frames that the peer has not been told of.
    owed: usize,
}

impl Incoming {
    pub(super) fn new(ring: Ring) -> Self {
        Self { ring, position: 0, unread: 0, oldest: None, owed: 0 }
    }

    #[inline]
    pub(super) fn handle_arrival(&mut self, extent: usize) -> io::Result<()> {
        if self.unread + extent > self.ring.capacity() {
            return Err(violation("more than its ring holds"));
        }
        self.unread += extent;
        Ok(())
    }

    #[inline]
    pub(super) fn has_frame(&self) -> bool {
        self.unread > 0
    }

    /// The oldest frame, after `has_frame` has returned `true`.
    #[inline]
    pub(super) fn frame<'a>(&mut self, share: &'a mut Share) -> io::Result<Frame<'a>> {
        let start = self.position + Header::BYTES;
        let (header, length) = match self.oldest {
            Some(oldest) => oldest,
            None => {
                let mut copy = [0; Header::BYTES];
                copy.copy_from_slice(share.bytes(Half::Incoming, self.position..start));
                let (header, length) = Header::decode(&copy)?;
                if length > self.ring.limits().chunk || extent(length) > self.unread {
                    return Err(violation("a frame longer than what it wrote"));
                }
                *self.oldest.insert((header, length))
            }
        };
        Ok(Frame { header, payload: share.bytes(Half::Incoming, start..start + length) })
    }

    #[inline]
    pub(super) fn advance(&mut self) {
        let Some((_, length)) = self.oldest.take() else { return };
        self.position = self.ring.after(self.position, length);
        self.unread -= extent(length);
        self.owed += self.ring.cost(length);
    }

    /// Whether so much is owed that it should not wait for a frame to ride on.
    #[inline]
    pub(super) fn is_credit_due(&self) -> bool {
        self.owed >= self.ring.report_interval()
    }

    #[inline]
    pub(super) fn take_credit(&mut self) -> usize {
        // Only a peer that ignores its credit is owed more, and news has no room for that.
        std::mem::take(&mut self.owed).min(self.ring.capacity())
    }
}
