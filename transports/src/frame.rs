//! The unit that links carry: a fixed header and a payload.

use std::hash::Hash;
use std::io;

use serde::{Deserialize, Serialize};
use siphasher::sip128::{Hasher128, SipHasher13};

use crate::ending::violation;

/// Names one order of calls, such as a communicator's, identically on all of its ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ContextId(pub [u64; 2]);

impl ContextId {
    /// The context of a job's world communicator.
    pub const WORLD: Self = Self([0, 2]);

    /// The context that `name` stands for within this one, the same on every rank and in every run.
    #[must_use]
    pub fn child(self, name: impl Hash) -> Self {
        let mut hasher = SipHasher13::new_with_keys(self.0[0], self.0[1]);
        name.hash(&mut hasher);
        let (high, low) = hasher.finish128().as_u64();
        Self([high, low & !1 | self.0[1] & 1])
    }

    /// Marks this context and its children as ones that a rank may well never open, so that frames
    /// are kept for them only briefly.
    #[must_use]
    pub fn expiring(self) -> Self {
        Self([self.0[0], self.0[1] | 1])
    }

    pub(crate) fn expires(self) -> bool {
        self.0[1] & 1 == 1
    }
}

/// Names one call, identically on all ranks that take part in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallId {
    /// The order that the call belongs to.
    pub context: ContextId,
    /// Its place in that order.
    pub sequence: u64,
}

/// A call's packed signature. This crate only compares tags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag(pub [u64; 2]);

/// What a frame asks of the rank that receives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A whole small message, paid for with credit.
    Eager,
    /// Announces a message that waits for `Ready`.
    Offer,
    /// Lets the sender of a message go on up to a given byte, and may say where it is to land.
    Ready,
    /// A piece of a message that `Ready` allowed.
    Chunk,
    /// Says that the next piece, of this many bytes, is already in the receiver's buffer.
    Placed,
    /// What the receiver made of a `Chunk`, on its way back.
    Answer,
    /// Says that this many more bytes have been answered in the sender's own buffer.
    Answered,
    /// Gives back the credit of consumed frames.
    Credit,
    /// Asks a peer why a call has stalled.
    Stall,
    /// Replies to `Stall` that the call can still finish.
    Status,
    /// Says that a call is over at the sender, and why.
    Abort,
    /// A whole point-to-point message, paid for with credit.
    Letter,
    /// Announces a point-to-point message that moves as a call of its own.
    Notice,
    /// A whole tiny message that needs no credit, since its sender waits for one in return.
    Swap,
}

impl Kind {
    /// Whether the sender spent credit on it.
    #[inline]
    pub(crate) fn is_paid(self) -> bool {
        matches!(self, Self::Eager | Self::Letter)
    }

    /// Whether it belongs to one transfer of one call.
    #[inline]
    pub(crate) fn is_transfer(self) -> bool {
        matches!(
            self,
            Self::Eager
                | Self::Swap
                | Self::Offer
                | Self::Ready
                | Self::Chunk
                | Self::Placed
                | Self::Answer
                | Self::Answered
        )
    }

    const ALL: [Self; 14] = [
        Self::Eager,
        Self::Offer,
        Self::Ready,
        Self::Chunk,
        Self::Placed,
        Self::Answer,
        Self::Answered,
        Self::Credit,
        Self::Stall,
        Self::Status,
        Self::Abort,
        Self::Letter,
        Self::Notice,
        Self::Swap,
    ];
}

/// Says which transfer of which call a frame belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The call.
    pub call: CallId,
    /// The sender's signature for that call.
    pub tag: Tag,
    /// Tells apart transfers of one call that run between two ranks at once.
    pub step: u16,
    /// What the frame asks for.
    pub kind: Kind,
}

impl Header {
    /// The size of an encoded header.
    pub const BYTES: usize = 48;
    /// The longest payload that any link carries in one frame.
    pub const MAX_PAYLOAD: usize = 1 << 20;

    /// Packs the header and its payload's length. The last word's top 16 bits are zero, and a link
    /// may put them to its own use.
    #[inline]
    pub fn to_words(&self, length: usize) -> [u64; 6] {
        debug_assert!(length <= Self::MAX_PAYLOAD);
        let ([high, low], [first, second]) = (self.call.context.0, self.tag.0);
        let last = length as u64 | (self.kind as u64) << 24 | u64::from(self.step) << 32;
        [high, low, self.call.sequence, first, second, last]
    }

    /// The payload length in the `last` of those words.
    #[inline]
    pub(crate) fn length_in(last: u64) -> usize {
        (last & 0xff_ffff) as usize
    }

    /// The inverse of [`to_words`](Self::to_words), for words that a peer wrote.
    #[inline]
    pub fn from_words(words: [u64; 6]) -> io::Result<(Self, usize)> {
        let [high, low, sequence, first, second, last] = words;
        let length = Self::length_in(last);
        match Kind::ALL.get(usize::from((last >> 24) as u8)) {
            Some(&kind) if length <= Self::MAX_PAYLOAD => {
                let call = CallId { context: ContextId([high, low]), sequence };
                let step = (last >> 32) as u16;
                Ok((Self { call, tag: Tag([first, second]), step, kind }, length))
            }
            Some(_) => Err(violation("a frame longer than the limit of 1 MiB")),
            None => Err(violation("a frame of an unknown kind")),
        }
    }

    /// [`to_words`](Self::to_words) as little-endian bytes.
    pub fn encode(&self, length: usize) -> [u8; Self::BYTES] {
        bytemuck::cast(self.to_words(length).map(u64::to_le))
    }

    /// The inverse of [`encode`](Self::encode), for bytes that a peer wrote.
    pub fn decode(bytes: &[u8; Self::BYTES]) -> io::Result<(Self, usize)> {
        Self::from_words(bytemuck::cast::<_, [u64; 6]>(*bytes).map(u64::from_le))
    }
}

/// An arrived frame, lent out of the link's own memory.
#[derive(Debug)]
pub struct Frame<'a> {
    /// Whose frame it is.
    pub header: Header,
    /// Its bytes, with no promise of alignment.
    pub payload: &'a mut [u8],
}
