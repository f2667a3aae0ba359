//! The one piece of memory that a rank registers for its links.
//!
//! Each link takes a share when it opens and keeps it, so none ever waits for another. Most
//! algorithms use few of a job's links, and use them early. So the first shares are large, and
//! later ones shrink until just the least is left for every peer.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use memmap2::MmapRaw;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use super::raw::{Domain, Registration, Span, Target};
use super::regions::Registry;
use super::ring::Ring;
use crate::{Region, memory};

const LEAST_SHARE: usize = share_bytes(Ring::SMALLEST);
/// What all of a pool's shares may have beyond the least.
const MAX_SURPLUS: usize = 64 << 20;
/// A link takes at most this part of the surplus that is left.
const SURPLUS_DIVISOR: usize = 16;

/// A link has a ring for each direction.
const fn share_bytes(ring: Ring) -> usize {
    2 * ring.footprint()
}

/// How large a pool for `peers` links this process may register. Half of its limit is left for
/// queues, buffers and other libraries.
pub(super) fn allowance(peers: usize) -> io::Result<usize> {
    let is_exempt = capabilities(None)?.effective.contains(CapabilitySet::IPC_LOCK);
    let limit = getrlimit(Resource::Memlock).current.filter(|_| !is_exempt);
    let bytes = pool_bytes(limit.map_or(usize::MAX, |limit| limit as usize), peers);
    if bytes < LEAST_SHARE {
        return Err(blame_the_limit(format_args!("one link needs {} KiB", 2 * LEAST_SHARE / 1024)));
    }
    Ok(bytes)
}

fn pool_bytes(limit: usize, peers: usize) -> usize {
    let wanted = (peers * share_bytes(Ring::LARGEST)).min(peers * LEAST_SHARE + MAX_SURPLUS);
    wanted.min(limit / 2 / LEAST_SHARE * LEAST_SHARE)
}

/// The error for too little locked memory, with the remedy.
pub(super) fn blame_the_limit(detail: impl std::fmt::Display) -> io::Error {
    let limit = getrlimit(Resource::Memlock).current;
    let limit = limit.map_or("unlimited".into(), |bytes| format!("{} KiB", bytes / 1024));
    let text = format!(
        "there is too little locked memory: the memlock limit is {limit}, and {detail} \
         (raise it with `ulimit -l`, or give a container IPC_LOCK)"
    );
    io::Error::new(io::ErrorKind::OutOfMemory, text)
}

/// Divides a pool's bytes among its links.
#[derive(Debug)]
struct Shares {
    untouched: Range<usize>,
    /// The peers that `untouched` has yet to serve.
    peers: usize,
    /// Shares of links that failed to open or have closed.
    returned: Vec<(usize, Ring)>,
}

impl Shares {
    fn take(&mut self) -> Option<(usize, Ring)> {
        self.returned.pop().or_else(|| {
            let surplus = self.untouched.len().saturating_sub(self.peers * LEAST_SHARE);
            let bytes = LEAST_SHARE + surplus / self.peers.clamp(1, SURPLUS_DIVISOR);
            let (start, ring) = (self.untouched.start, Ring::within(bytes / 2));
            (share_bytes(ring) <= self.untouched.len()).then(|| {
                self.untouched.start += share_bytes(ring);
                self.peers = self.peers.saturating_sub(1);
                (start, ring)
            })
        })
    }
}

pub(super) struct Pool {
    pub(super) domain: Arc<Domain>,
    registration: Registration,
    memory: MmapRaw,
    shares: Mutex<Shares>,
    regions: Registry,
}

impl Pool {
    /// Registers up to `bytes`: less, if other jobs in this process have used up part of the limit.
    pub(super) fn new(domain: Arc<Domain>, bytes: usize, peers: usize) -> io::Result<Arc<Self>> {
        // A shared mapping keeps its pages when the process forks.
        let memory = memory::map(&memory::create("allhands-verbs", bytes)?)?;
        // SAFETY: the memory is mapped, and `Share::bytes` allows for the peers.
        match unsafe { Registration::new(&domain, memory.as_mut_ptr(), bytes) } {
            Ok(registration) => {
                let shares =
                    Mutex::new(Shares { untouched: 0..bytes, peers, returned: Vec::new() });
                Ok(Arc::new(Self {
                    domain,
                    registration,
                    memory,
                    shares,
                    regions: Registry::default(),
                }))
            }
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory && bytes > LEAST_SHARE => {
                Self::new(domain, (bytes / 2).next_multiple_of(LEAST_SHARE), peers)
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn share(self: &Arc<Self>) -> io::Result<Share> {
        let used_up = || io::Error::new(io::ErrorKind::OutOfMemory, "other links have used it up");
        let (start, ring) = self.shares.lock().take().ok_or_else(used_up)?;
        Ok(Share { pool: self.clone(), start, ring })
    }
}

/// The halves of a share.
#[derive(Clone, Copy, Debug)]
pub(super) enum Half {
    Incoming,
    Staging,
}

/// One link's part of the pool. It must outlive the link's queue pair.
pub(super) struct Share {
    pool: Arc<Pool>,
    start: usize,
    ring: Ring,
}

impl Share {
    /// The largest ring that each half holds.
    pub(super) fn ring(&self) -> Ring {
        self.ring
    }

    /// Where the peer is to write.
    pub(super) fn target(&self) -> Target {
        self.pool.registration.target(self.locate(Half::Incoming, 0..0).start)
    }

    /// Registers `region` beside the pool, unless another link has.
    pub(super) fn register(&self, region: &Region) -> io::Result<Arc<Registration>> {
        self.pool.regions.register(&self.pool.domain, region)
    }

    #[inline]
    pub(super) fn span(&self, half: Half, range: Range<usize>) -> Span {
        self.pool.registration.span(self.locate(half, range))
    }

    /// The caller keeps to frames that the peer has finished, or that it has given credit for.
    #[inline]
    pub(super) fn bytes(&mut self, half: Half, range: Range<usize>) -> &mut [u8] {
        let range = self.locate(half, range);
        // SAFETY: the range lies within this share, which no other overlaps. A peer that ignores its
        // credit can change these bytes, but any value is valid and headers are checked as copies.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.pool.memory.as_mut_ptr().add(range.start),
                range.len(),
            )
        }
    }

    #[inline]
    fn locate(&self, half: Half, range: Range<usize>) -> Range<usize> {
        assert!(range.start <= range.end && range.end <= self.ring.footprint());
        let start = self.start + half as usize * self.ring.footprint();
        start + range.start..start + range.end
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.pool.shares.lock().returned.push((self.start, self.ring));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rings(limit: usize, peers: usize) -> Vec<Ring> {
        let bytes = pool_bytes(limit, peers);
        let mut shares = Shares { untouched: 0..bytes, peers, returned: Vec::new() };
        let rings: Vec<_> = (0..peers).map_while(|_| Some(shares.take()?.1)).collect();
        assert!(
            rings.iter().copied().map(share_bytes).sum::<usize>() <= bytes && bytes <= limit / 2
        );
        rings
    }

    #[test]
    fn a_small_job_gets_the_largest_rings() {
        assert_eq!(rings(usize::MAX, 31), [Ring::LARGEST; 31]);
        assert_eq!(rings(8 << 20, 2), [Ring::LARGEST; 2]);
    }

    #[test]
    fn a_large_job_has_large_first_rings_and_one_for_every_peer() {
        let rings = rings(usize::MAX, 4095);
        assert_eq!((rings.len(), &rings[..24]), (4095, &[Ring::LARGEST; 24][..]));
    }

    #[test]
    fn a_tight_limit_serves_as_many_peers_as_it_can() {
        assert_eq!(rings(8 << 20, 63).len(), 63);
        assert_eq!(rings(8 << 20, 999), [Ring::SMALLEST; 85]);
        assert_eq!(rings(64 << 10, 1), []);
    }
}
