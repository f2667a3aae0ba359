use std::collections::VecDeque;
use std::io::Write;
use std::ops::Range;
use std::os::unix::net::UnixStream;

use proptest::prelude::*;

use super::place::{Place, Slot, Slotting};
use super::ring::{ANNEX_BYTES, ANNEX_LIMIT, Consumer, Entry, INLINE_BYTES, Producer, Ring};
use super::{ShmLink, create_segment};
use crate::net::Private;
use crate::{CallId, Header, Kind, Link, Tag};

const SLOTS: Slotting = Slotting { count: 8, bytes: 4096 };

fn header() -> Header {
    Header { call: CallId::default(), tag: Tag::default(), step: 0, kind: Kind::Eager }
}

#[test]
fn a_cell_can_name_only_the_slots_that_there_are() {
    for number in 0..Slot::COUNT {
        for place in [Place::Slot, Place::Returned].map(|place| place(Slot::new(number))) {
            let ring = Ring::default();
            Producer::new(true, SLOTS).publish(&ring, &Entry::new(&header(), SLOTS.bytes, place));
            assert_eq!(Consumer::default().peek(&ring, SLOTS).is_ok(), number < SLOTS.count);
        }
    }
}

proptest! {
    #[test]
    fn payloads_in_the_annex_never_overlap(
        lengths in prop::collection::vec(INLINE_BYTES + 1..=ANNEX_LIMIT, 0..300),
    ) {
        let (ring, mut producer, mut consumer) = (Ring::default(), Producer::new(true, SLOTS), Consumer::default());
        let mut unread = VecDeque::<Range<usize>>::new();
        for length in lengths {
            // The consumer reads only what it must, so the annex stays as full as it can be.
            let offset = loop {
                if let Some(Place::Annex(offset)) = producer.reserve(&ring, length) {
                    break offset;
                }
                let (oldest, sent) = (consumer.peek(&ring, SLOTS).unwrap().unwrap(), unread.pop_front().unwrap());
                prop_assert_eq!((oldest.place, oldest.length), (Place::Annex(sent.start as u32), sent.len()));
                consumer.advance(&ring, oldest.place, oldest.length);
            };
            let bytes = offset as usize..offset as usize + length;
            prop_assert!(bytes.end <= ANNEX_BYTES);
            prop_assert!(unread.iter().all(|other| other.end <= bytes.start || bytes.end <= other.start));
            unread.push_back(bytes);
            producer.publish(&ring, &Entry::new(&header(), length, Place::Annex(offset)));
        }
    }
}

#[test]
fn every_peek_gives_the_cause_of_the_end() {
    let (socket, mut peer) = UnixStream::pair().unwrap();
    socket.set_nonblocking(true).unwrap();
    let mut link = ShmLink::new(Private::new(socket), create_segment(2).unwrap(), true).unwrap();
    let region_without_file = 3_u64;
    peer.write_all(&region_without_file.to_le_bytes()).unwrap();
    link.notice();
    for _ in 0..2 {
        assert!(link.peek().unwrap_err().to_string().contains("could not be received"));
    }
}
