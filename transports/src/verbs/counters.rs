//! What this process's RDMA links have done, for tests and tuning.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One total over all RDMA links of this process, since it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Counter {
    /// Work requests posted to send queues.
    Writes,
    /// Those of them that carried no frame, such as one that only returns credit.
    EmptyWrites,
    /// Bytes of payload copied into the pool to be sent.
    Staged,
    /// Bytes of payload that the device read from where they were, and wrote into a peer's pool.
    Gathered,
    /// Bytes of payload that the device read from where they were, and wrote into a peer's buffer.
    Placed,
}

static TOTALS: [AtomicU64; 5] = [const { AtomicU64::new(0) }; 5];

impl Counter {
    /// The total so far.
    pub fn read(self) -> u64 {
        TOTALS[self as usize].load(Relaxed)
    }
}

#[inline]
pub(super) fn add(counter: Counter, amount: usize) {
    TOTALS[counter as usize].fetch_add(amount as u64, Relaxed);
}
