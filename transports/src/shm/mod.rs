//! The link between two processes of one host.
//!
//! Frames travel through a shared segment. The Unix socket that the segment came over stays open,
//! to wake a sleeping rank and to report a death.

#[cfg(test)]
mod model;
mod ring;
mod segment;
mod socket;

/// What `ring` is built on. `model` builds it a second time, on loom.
mod atomics {
    pub(super) use std::sync::atomic::{AtomicU64, Ordering, fence};

    pub(super) const ARE_MODELLED: bool = false;
}

use std::io;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::task::Waker;

use self::ring::{Consumer, Entry, INLINE_BYTES, Place, Producer, SLOTS};
pub use self::segment::create_segment;
use self::segment::{Lane, Segment};
use self::socket::Socket;
use crate::net::Private;
use crate::{Frame, Header, Kind, Limits, Link, LinkKind, Region};

/// One end of a shared-memory link.
pub struct ShmLink {
    socket: Socket,
    segment: Segment,
    outgoing: Lane,
    incoming: Lane,
    producer: Producer,
    consumer: Consumer,
    /// The place and length of the payload that `peek` returned.
    head: Option<(Place, usize)>,
    /// That payload, if it came within its cell.
    inline: [u8; INLINE_BYTES],
    /// Frames were published since the last look for a sleeper.
    unannounced: bool,
    /// The length of the payload that last found no room.
    refused: Option<usize>,
    /// The regions that the peer may still be using.
    lent: Vec<Arc<Region>>,
}

impl ShmLink {
    /// Joins the ends of a non-blocking `socket` through a `segment` that one of them created.
    ///
    /// # Errors
    /// `segment` did not come from [`create_segment`], or cannot be mapped.
    pub fn new(
        socket: Private<UnixStream>,
        segment: OwnedFd,
        is_creator: bool,
    ) -> io::Result<Self> {
        let segment = Segment::map(&segment)?;
        let (first, second) = segment.lanes();
        let (outgoing, incoming) = if is_creator { (first, second) } else { (second, first) };
        Ok(Self {
            socket: Socket::new(socket),
            segment,
            outgoing,
            incoming,
            producer: Producer::default(),
            consumer: Consumer::default(),
            head: None,
            inline: [0; INLINE_BYTES],
            unannounced: false,
            refused: None,
            lent: Vec::new(),
        })
    }

    /// Publishes a frame that needs only a cell, if one is free.
    fn publish_bare(&mut self, entry: &Entry) -> bool {
        let has_room = self.producer.reserve(self.segment.ring(self.outgoing), 0).is_some();
        if has_room {
            self.publish(entry);
        }
        has_room
    }

    #[inline(always)]
    fn publish(&mut self, entry: &Entry) {
        self.producer.publish(self.segment.ring(self.outgoing), entry);
        self.unannounced = true;
    }

    #[inline]
    fn release(&mut self, place: Place, length: usize) {
        let ring = self.segment.ring(self.incoming);
        if self.consumer.advance(ring, place, length) && ring.wants_room.claim() {
            self.socket.ring_bell();
        }
    }
}

impl Link for ShmLink {
    fn kind(&self) -> LinkKind {
        LinkKind::Shm
    }

    fn limits(&self) -> Limits {
        // Half of the slots, so that a second message finds room beside a long one.
        let chunk = self.segment.slot_bytes;
        Limits { chunk, window: chunk * usize::from(SLOTS).div_ceil(2) }
    }

    fn send(&mut self, header: &Header, payload: &[u8]) -> bool {
        let (lane, length) = (self.outgoing, payload.len());
        let Some(place) = self.producer.reserve(self.segment.ring(lane), length) else {
            self.refused = Some(length);
            return false;
        };
        self.refused = None;
        let mut inline = [0; INLINE_BYTES];
        match place {
            Place::Annex(offset) => self.segment.annex(lane, offset, length),
            Place::Slot(slot) => self.segment.slot(lane, slot, length),
            _ => &mut inline[..length],
        }
        .copy_from_slice(payload);
        self.publish(&Entry { header: *header, length, place, inline });
        true
    }

    fn send_from(&mut self, header: &Header, region: &Arc<Region>, range: Range<usize>) -> bool {
        let inline = bytemuck::cast([region.id(), range.start as u64]);
        let entry = Entry { header: *header, length: range.len(), place: Place::Region, inline };
        let is_sent = self.socket.share(region) && self.publish_bare(&entry);
        if is_sent && !self.lent.iter().any(|lent| Arc::ptr_eq(lent, region)) {
            self.lent.push(region.clone());
        }
        is_sent
    }

    fn flush(&mut self) -> bool {
        if std::mem::take(&mut self.unannounced)
            && self.segment.ring(self.outgoing).wants_frame.claim()
        {
            self.socket.ring_bell();
        }
        if !self.lent.is_empty() && self.producer.has_regions_back(self.segment.ring(self.outgoing))
        {
            self.lent.clear();
        }
        self.lent.is_empty()
    }

    fn peek(&mut self) -> io::Result<Option<Frame<'_>>> {
        let segment = &mut self.segment;
        let Some(entry) = self.consumer.peek(segment.ring(self.incoming), segment.slot_bytes)?
        else {
            return if self.socket.has_ended() { Err(self.socket.take_end()) } else { Ok(None) };
        };
        // Whatever the peer does to the cell meanwhile, the payload stays the same.
        let (place, length) = *self.head.get_or_insert_with(|| {
            self.inline = entry.inline;
            (entry.place, entry.length)
        });
        let payload = match place {
            Place::Inline => &mut self.inline[..length],
            Place::Annex(offset) => segment.annex(self.incoming, offset, length),
            Place::Slot(slot) => segment.slot(self.incoming, slot, length),
            Place::Returned(slot) => segment.slot(self.outgoing, slot, length),
            Place::Region => {
                let [id, offset] = bytemuck::cast(self.inline);
                self.socket.region(id, offset, length)?
            }
        };
        Ok(Some(Frame { header: entry.header, payload }))
    }

    fn await_briefly(&mut self) {
        const LOOKS: u32 = 32;
        let ring = self.segment.ring(self.incoming);
        for _ in 0..LOOKS {
            if self.consumer.is_ready(ring) {
                break;
            }
            std::hint::spin_loop();
        }
    }

    fn advance(&mut self) {
        let Some((place, length)) = self.head.take() else { return };
        if let Place::Returned(slot) = place {
            self.producer.reclaim(slot);
        }
        self.release(place, length);
    }

    fn turn_back(&mut self, header: &Header) -> bool {
        let Some((place, length)) = self.head else { return false };
        let inline = bytemuck::cast([(length as u64).to_le(), 0]);
        let (answer, released) = match place {
            Place::Slot(slot) => (
                Entry { header: *header, length, place: Place::Returned(slot), inline },
                Place::Inline,
            ),
            Place::Region => {
                let header = Header { kind: Kind::Answered, ..*header };
                (Entry { header, length: size_of::<u64>(), place: Place::Inline, inline }, place)
            }
            _ => return false,
        };
        let is_sent = self.publish_bare(&answer);
        if is_sent {
            self.head = None;
            self.release(released, length);
        }
        is_sent
    }

    fn arm(&mut self, _engine: &Waker) -> bool {
        let (incoming, outgoing) =
            (self.segment.ring(self.incoming), self.segment.ring(self.outgoing));
        incoming.wants_frame.announce();
        let found_room = self.refused.is_some_and(|length| {
            outgoing.wants_room.announce();
            self.producer.reserve(outgoing, length).is_some()
        });
        if found_room {
            self.refused = None;
        }
        let has_regions_back = !self.lent.is_empty() && {
            outgoing.wants_room.announce();
            self.producer.has_regions_back(outgoing)
        };
        !(found_room
            || has_regions_back
            || self.consumer.is_ready(incoming)
            || self.socket.has_ended())
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.socket.descriptor()]
    }

    fn notice(&mut self) {
        self.socket.read();
        self.socket.retire_regions();
    }

    fn linger(&mut self) -> bool {
        // The peer has its own mapping of everything.
        self.flush();
        true
    }
}
