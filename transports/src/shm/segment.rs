//! The memory that two ranks share: for each direction a ring, an annex and the slots.

use std::io;
use std::os::fd::OwnedFd;

use memmap2::MmapRaw;

use super::ring::{ANNEX_BYTES, Place, Ring, SLOTS};
use crate::frame::violation;
use crate::{Header, Limits, memory};

const RING_BYTES: usize = size_of::<Ring>().next_multiple_of(4096);
const FIXED_BYTES: usize = RING_BYTES + ANNEX_BYTES as usize;
/// What one rank spends on slots over all of its peers, so a host's total is linear in ranks.
const SLOT_BUDGET: usize = 4 << 20;
const LARGEST_SLOT: usize = 128 << 10;

/// Makes the memory for one link, sized for a host with this many ranks.
///
/// # Errors
/// The system has no memory or no descriptor to spare.
pub fn create_segment(ranks_on_host: usize) -> io::Result<OwnedFd> {
    let share = SLOT_BUDGET / usize::from(SLOTS) / ranks_on_host.max(1);
    let slot_bytes = 1 << share.clamp(Limits::CONTROL, LARGEST_SLOT).ilog2();
    memory::create("allhands-link", 2 * (FIXED_BYTES + usize::from(SLOTS) * slot_bytes))
}

/// Which half of a segment.
#[derive(Clone, Copy)]
pub(super) struct Lane(usize);

pub(super) struct Segment {
    map: MmapRaw,
    pub(super) slot_bytes: usize,
}

impl Segment {
    pub(super) fn map(file: &OwnedFd) -> io::Result<Self> {
        let map = memory::map(file)?;
        let slot_bytes = (map.len() / 2).saturating_sub(FIXED_BYTES) / usize::from(SLOTS);
        if !slot_bytes.is_power_of_two()
            || !(Limits::CONTROL..=Header::MAX_PAYLOAD).contains(&slot_bytes)
        {
            return Err(violation("a segment of the wrong size"));
        }
        Ok(Self { map, slot_bytes })
    }

    /// The lane that the creator writes, then the one that it reads.
    pub(super) fn lanes(&self) -> (Lane, Lane) {
        (Lane(0), Lane(FIXED_BYTES + usize::from(SLOTS) * self.slot_bytes))
    }

    #[inline]
    pub(super) fn ring(&self, lane: Lane) -> &Ring {
        // SAFETY: a lane starts on a page within the mapping, and a `Ring` is only atomics, which
        // are valid whatever the peer writes.
        unsafe { &*self.map.as_mut_ptr().add(lane.0).cast() }
    }

    /// The first `length` bytes of a `place` in `lane`.
    #[inline(always)]
    pub(super) fn place(&mut self, lane: Lane, place: Place, length: usize) -> &mut [u8] {
        let offset = match place {
            Place::Cell(cell) | Place::Region(cell) => Ring::inline_offset(cell),
            Place::Annex(offset) => RING_BYTES + offset as usize,
            Place::Slot(slot) | Place::Returned(slot) => {
                FIXED_BYTES + usize::from(slot) * self.slot_bytes
            }
        };
        self.bytes(lane.0 + offset, length)
    }

    #[inline]
    fn bytes(&mut self, start: usize, length: usize) -> &mut [u8] {
        assert!(start + length <= self.map.len());
        // SAFETY: the range is mapped, and the ring's rules make it this side's alone. A peer that
        // breaks them can change these bytes but no length or address: those are copied out first.
        unsafe { std::slice::from_raw_parts_mut(self.map.as_mut_ptr().add(start), length) }
    }
}
