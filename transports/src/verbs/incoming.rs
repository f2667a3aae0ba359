//! The receiving half of a link: reads frames where the peer's writes have put them.

use std::io;
use std::ops::Range;

use super::envelope::{Envelope, Form};
use super::pool::{Half, Share};
use super::ring::{Ring, extent};
use crate::ending::violation;

pub(super) struct Incoming {
    ring: Ring,
    /// Where the oldest frame starts.
    position: usize,
    /// The extent of the frames that have arrived and are not yet consumed.
    unread: usize,
    /// The oldest frame's envelope, once it is checked.
    oldest: Option<Envelope>,
    /// The cost of the consumed frames that the peer has not been told of.
    owed: usize,
    /// The peer keeps memory until it is told.
    is_awaited: bool,
}

impl Incoming {
    pub(super) fn new(ring: Ring) -> Self {
        Self { ring, position: 0, unread: 0, oldest: None, owed: 0, is_awaited: false }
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

    /// The oldest frame's envelope, and where its payload is, after `has_frame` has returned `true`.
    #[inline(always)]
    pub(super) fn oldest(&mut self, share: &mut Share) -> io::Result<(Envelope, Range<usize>)> {
        let start = self.position;
        let envelope = match self.oldest {
            Some(envelope) => envelope,
            None => {
                let bytes = share.bytes(Half::Incoming, start..start + Envelope::MAX_BYTES);
                let envelope = Envelope::decode(bytemuck::pod_read_unaligned(bytes))?;
                if envelope.length > self.ring.limits().chunk
                    || extent(envelope.frame_bytes()) > self.unread
                {
                    return Err(violation("a frame longer than what it wrote"));
                }
                *self.oldest.insert(envelope)
            }
        };
        Ok((envelope, start + envelope.own_bytes()..start + envelope.frame_bytes()))
    }

    #[inline]
    pub(super) fn advance(&mut self) {
        let Some(envelope) = self.oldest.take() else { return };
        let frame = envelope.frame_bytes();
        self.position = self.ring.after(self.position, frame);
        self.unread -= extent(frame);
        self.owed += self.ring.cost(frame);
        self.is_awaited |= envelope.form == Form::Retire;
    }

    /// Whether what is owed should not wait for a frame to ride on.
    #[inline]
    pub(super) fn is_credit_due(&self) -> bool {
        self.owed >= self.ring.report_interval() || self.is_awaited
    }

    #[inline]
    pub(super) fn take_credit(&mut self) -> usize {
        self.is_awaited = false;
        // Only a peer that ignores its credit is owed more, and news has no room for that.
        std::mem::take(&mut self.owed).min(self.ring.capacity())
    }
}
