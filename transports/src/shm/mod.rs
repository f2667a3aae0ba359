//! The link between two processes of one host.
//!
//! Frames travel through a shared segment. The Unix socket that the segment came over stays open:
//! a byte on it is the bell that wakes a sleeping rank, and its end reports a death.

mod ring;
mod segment;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::task::Waker;

use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

use self::ring::{Consumer, Entry, INLINE_BYTES, Place, Producer, SLOTS};
pub use self::segment::create_segment;
use self::segment::{Lane, Segment};
use crate::net::Private;
use crate::{Frame, Header, Limits, Link, LinkKind};

/// One end of a shared-memory link.
pub struct ShmLink {
    socket: Private<UnixStream>,
    segment: Segment,
    outgoing: Lane,
    incoming: Lane,
    producer: Producer,
    consumer: Consumer,
    /// The frame that `peek` returned.
    head: Option<Entry>,
    /// Frames were published since the last look for a sleeper.
    unannounced: bool,
    /// The length of the payload that last found no room.
    refused: Option<usize>,
    peer_closed: bool,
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
            socket,
            segment,
            outgoing,
            incoming,
            producer: Producer::default(),
            consumer: Consumer::default(),
            head: None,
            unannounced: false,
            refused: None,
            peer_closed: false,
        })
    }

    #[cold]
    fn ring_bell(&self) {
        // A full socket already holds a bell, and a closed one has nobody to wake.
        let _ = net::send(&*self.socket, &[0], SendFlags::NOSIGNAL);
    }

    #[inline]
    fn publish(&mut self, entry: &Entry) {
        self.producer.publish(self.segment.ring(self.outgoing), entry);
        self.unannounced = true;
    }

    #[inline]
    fn release(&mut self, place: Place, length: usize) {
        let ring = self.segment.ring(self.incoming);
        if self.consumer.advance(ring, place, length) && ring.wants_room.claim() {
            self.ring_bell();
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

    fn flush(&mut self) -> bool {
        if std::mem::take(&mut self.unannounced)
            && self.segment.ring(self.outgoing).wants_frame.claim()
        {
            self.ring_bell();
        }
        true
    }

    fn peek(&mut self) -> io::Result<Option<Frame<'_>>> {
        let Self { segment, head, .. } = self;
        if head.is_none() {
            *head = self.consumer.peek(segment.ring(self.incoming), segment.slot_bytes)?;
        }
        let Some(Entry { header, length, place, inline }) = head else {
            return if self.peer_closed {
                Err(io::ErrorKind::UnexpectedEof.into())
            } else {
                Ok(None)
            };
        };
        let payload = match *place {
            Place::Inline => &mut inline[..*length],
            Place::Annex(offset) => segment.annex(self.incoming, offset, *length),
            Place::Slot(slot) => segment.slot(self.incoming, slot, *length),
            Place::Returned(slot) => segment.slot(self.outgoing, slot, *length),
        };
        Ok(Some(Frame { header: *header, payload }))
    }

    fn await_briefly(&mut self) {
        const LOOKS: u32 = 1000;
        let ring = self.segment.ring(self.incoming);
        (0..LOOKS).any(|_| self.consumer.is_ready(ring));
    }

    fn advance(&mut self) {
        let Some(Entry { place, length, .. }) = self.head.take() else { return };
        if let Place::Returned(slot) = place {
            self.producer.reclaim(slot);
        }
        self.release(place, length);
    }

    fn turn_back(&mut self, header: &Header) -> bool {
        let Some(Entry { place: Place::Slot(slot), length, inline, .. }) = self.head else {
            return false;
        };
        if self.producer.reserve(self.segment.ring(self.outgoing), 0).is_none() {
            return false;
        }
        self.publish(&Entry { header: *header, length, place: Place::Returned(slot), inline });
        self.head = None;
        self.release(Place::Inline, 0);
        true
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
        !(found_room || self.consumer.is_ready(incoming) || self.peer_closed)
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.socket.as_fd()]
    }

    fn notice(&mut self) {
        // Bells come one per `arm`, so two reads reach the end. A flood waits for the next notice.
        for _ in 0..2 {
            match net::recv(&*self.socket, &mut [0; 256], RecvFlags::empty()) {
                Err(Errno::AGAIN) => return,
                Ok((0, _)) | Err(_) => self.peer_closed = true,
                Ok(_) => {}
            }
        }
    }
}
