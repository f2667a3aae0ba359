//! A payload that has been copied off a link, or that waits to go on one.

use std::ops::{Deref, DerefMut};

use bytes::BytesMut;

use crate::bulk;

const SHORT: usize = 23;

/// Counts, grants and single numbers are most of what is kept, and they need no allocation.
pub(super) enum Kept {
    Short(u8, [u8; SHORT]),
    Long(BytesMut),
}

impl From<&[u8]> for Kept {
    fn from(payload: &[u8]) -> Self {
        let mut bytes = [0; SHORT];
        let Some(front) = bytes.get_mut(..payload.len()) else {
            return Self::Long(bulk::owned(payload));
        };
        front.copy_from_slice(payload);
        Self::Short(payload.len() as u8, bytes)
    }
}

impl From<Kept> for BytesMut {
    fn from(kept: Kept) -> Self {
        match kept {
            Kept::Short(..) => Self::from(&*kept),
            Kept::Long(bytes) => bytes,
        }
    }
}

impl Deref for Kept {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(length, bytes) => &bytes[..usize::from(*length)],
            Self::Long(bytes) => bytes,
        }
    }
}

impl DerefMut for Kept {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Short(length, bytes) => &mut bytes[..usize::from(*length)],
            Self::Long(bytes) => bytes,
        }
    }
}
