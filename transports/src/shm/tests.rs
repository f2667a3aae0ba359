use std::collections::VecDeque;
use std::ops::Range;

use proptest::prelude::*;

use super::place::Place;
use super::ring::{ANNEX_BYTES, ANNEX_LIMIT, Consumer, Entry, INLINE_BYTES, Producer, Ring};
use crate::{CallId, Header, Kind, Tag};

proptest! {
    #[test]
    fn payloads_in_the_annex_never_overlap(
        lengths in prop::collection::vec(INLINE_BYTES + 1..=ANNEX_LIMIT, 0..300),
    ) {
        let (ring, mut producer, mut consumer) = (Ring::default(), Producer::new(true), Consumer::default());
        let header = Header { call: CallId::default(), tag: Tag::default(), step: 0, kind: Kind::Eager };
        let mut unread = VecDeque::<Range<usize>>::new();
        for length in lengths {
            // The consumer reads only what it must, so the annex stays as full as it can be.
            let offset = loop {
                if let Some(Place::Annex(offset)) = producer.reserve(&ring, length) {
                    break offset;
                }
                let (oldest, sent) = (consumer.peek(&ring, 0).unwrap().unwrap(), unread.pop_front().unwrap());
                prop_assert_eq!((oldest.place, oldest.length), (Place::Annex(sent.start as u32), sent.len()));
                consumer.advance(&ring, oldest.place, oldest.length);
            };
            let bytes = offset as usize..offset as usize + length;
            prop_assert!(bytes.end <= ANNEX_BYTES);
            prop_assert!(unread.iter().all(|other| other.end <= bytes.start || bytes.end <= other.start));
            unread.push_back(bytes);
            producer.publish(&ring, &Entry::new(&header, length, Place::Annex(offset)));
        }
    }
}
