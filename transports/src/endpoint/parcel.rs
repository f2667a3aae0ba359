//! A frame that waits for room on its link.

use std::ops::Range;
use std::sync::Arc;

use super::kept::Kept;
use super::peer::Receipt;
use crate::{Header, Landing, Link, Region};

pub(super) struct Parcel {
    pub(super) receipt: Receipt,
    pub(super) header: Header,
    pub(super) payload: Payload,
}

pub(super) enum Payload {
    Copied(Kept),
    /// Left in a region that the link has adopted.
    Lent(Loan),
}

/// Bytes that a link may send from where they are.
pub(super) struct Loan {
    pub(super) region: Arc<Region>,
    pub(super) range: Range<usize>,
    pub(super) landing: Option<Landing>,
}

impl Loan {
    /// Returns whether `link` took it.
    pub(super) fn offer(&self, link: &mut dyn Link, header: &Header) -> bool {
        match self.landing {
            Some(landing) => link.send_into(header, &self.region, self.range.clone(), landing),
            None => link.send_from(header, &self.region, self.range.clone()),
        }
    }
}

impl Parcel {
    /// Returns whether `link` took it.
    pub(super) fn offer(&self, link: &mut dyn Link) -> bool {
        match &self.payload {
            Payload::Copied(bytes) => link.send(&self.header, bytes),
            Payload::Lent(loan) => loan.offer(link, &self.header),
        }
    }
}
