//! What precedes a payload in a ring.

use std::io;

use crate::ending::violation;
use crate::{CallId, Header, Kind, Landing, Tag};

/// Where in the header's last word the form goes.
const FORM_SHIFT: u32 = 48;
const HEADER_WORDS: usize = Header::BYTES / size_of::<u64>();

/// What a frame is to the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// Just a frame.
    Plain,
    /// Its payload came from this place in the sender's buffer, where an answer may go.
    Lent(Landing),
    /// For the link itself: the id, address and key of a region that it may write to from now on.
    Share,
    /// For the link itself: the ids of regions that it may no longer write to.
    Retire,
}

/// A header and a form, which together take up a cache line at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Envelope {
    pub(super) header: Header,
    pub(super) form: Form,
    /// The length of the payload.
    pub(super) length: usize,
}

impl Envelope {
    pub(super) const MAX_BYTES: usize = 64;

    /// The envelope of a frame that the protocol never sees.
    pub(super) fn internal(form: Form, length: usize) -> Self {
        let header =
            Header { call: CallId::default(), tag: Tag::default(), step: 0, kind: Kind::Credit };
        Self { header, form, length }
    }

    /// How many of its encoded bytes count.
    #[inline]
    pub(super) fn own_bytes(&self) -> usize {
        if matches!(self.form, Form::Lent(_)) { Self::MAX_BYTES } else { Header::BYTES }
    }

    /// The size of the whole frame.
    #[inline]
    pub(super) fn frame_bytes(&self) -> usize {
        self.own_bytes() + self.length
    }

    #[inline]
    pub(super) fn encode(&self) -> [u8; Self::MAX_BYTES] {
        let (code, place) = match self.form {
            Form::Plain => (0, [0; 2]),
            Form::Lent(Landing { region, offset }) => (1, [region, offset]),
            Form::Share => (2, [0; 2]),
            Form::Retire => (3, [0; 2]),
        };
        let mut words = [0; 8];
        words[..HEADER_WORDS].copy_from_slice(&self.header.to_words(self.length));
        words[HEADER_WORDS - 1] |= code << FORM_SHIFT;
        words[HEADER_WORDS..].copy_from_slice(&place);
        bytemuck::cast(words.map(u64::to_le))
    }

    /// The inverse of [`encode`](Self::encode), for bytes that a peer wrote.
    #[inline]
    pub(super) fn decode(bytes: [u8; Self::MAX_BYTES]) -> io::Result<Self> {
        let [words @ .., region, offset] = bytemuck::cast::<_, [u64; 8]>(bytes).map(u64::from_le);
        let form = match words[HEADER_WORDS - 1] >> FORM_SHIFT {
            0 => Form::Plain,
            1 => Form::Lent(Landing { region, offset }),
            2 => Form::Share,
            3 => Form::Retire,
            _ => return Err(violation("a frame of an unknown form")),
        };
        let (header, length) = Header::from_words(words)?;
        Ok(Self { header, form, length })
    }
}
