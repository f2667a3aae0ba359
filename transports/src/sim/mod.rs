//! A simulated network on tokio's clock, with latency, bandwidth and faults.

mod link;
mod network;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::link::SimLink;
use self::network::Network;
use crate::local::LocalFabric;
use crate::{Limits, Rank};

/// How frames travel between two ranks.
#[derive(Clone, Copy, Debug)]
pub struct Path {
    /// How long a frame is on its way once it has left.
    pub latency: Duration,
    /// How many bytes leave in a second, one frame after another. At zero, none does.
    pub bandwidth: u64,
}

/// What a [`Sim`] simulates.
///
/// Tokio's timers tick in milliseconds, so the defaults describe a cluster slowed a thousandfold:
/// read a millisecond as a microsecond. A frame arrives at the start of the tick that it is due in.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    /// Decides the jitter. On one thread with a paused clock, the same seed gives the same run.
    pub seed: u64,
    /// Each frame is delayed by up to this much more. The frames of one link keep their order.
    pub jitter: Duration,
    /// The path within a host, whose bandwidth each rank has to itself: 1 ms and 20 MB/s by default.
    pub within_hosts: Path,
    /// The path between hosts, whose bandwidth a host's senders share: 3 ms and 10 MB/s by default.
    pub between_hosts: Path,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            seed: 0,
            jitter: Duration::ZERO,
            within_hosts: Path { latency: Duration::from_millis(1), bandwidth: 20_000_000 },
            between_hosts: Path { latency: Duration::from_millis(3), bandwidth: 10_000_000 },
        }
    }
}

/// A simulated network for one job, and the faults that a test can cause on it. Clones share it.
#[derive(Clone)]
pub struct Sim {
    network: Arc<Mutex<Network>>,
}

impl Sim {
    /// Starts a network on the caller's runtime, whose clock is best paused.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn new(model: Model) -> Self {
        Self { network: Network::start(model) }
    }

    /// The fabrics of ranks on these `hosts`, in rank order. `allhands::testing::Job` calls this.
    #[doc(hidden)]
    pub fn fabrics(&self, hosts: Arc<[u32]>, limits: Limits) -> Vec<LocalFabric> {
        let network = self.network.clone();
        LocalFabric::wired_by(hosts.len(), move |near, far| {
            let (near, far) = SimLink::pair(&network, [near, far], &hosts, limits);
            (Box::new(near), Box::new(far))
        })
    }

    /// Closes all links of `rank`, present and future, as the end of its process would. What it has
    /// sent still arrives. Its own calls fail as if it had lost all others.
    pub fn crash(&self, rank: Rank) {
        self.crash_after(rank, 0);
    }

    /// [Crashes](Self::crash) `rank` the moment that it has sent this many more `frames`.
    pub fn crash_after(&self, rank: Rank, frames: u64) {
        self.network.lock().crash_after(rank, frames);
    }

    /// Closes all links between the ranks of `side` and the rest, present and future.
    pub fn partition(&self, side: impl IntoIterator<Item = Rank>) {
        self.network.lock().partition(side.into_iter().collect());
    }

    /// Keeps back, with no sign of it, all that would reach `to` from `from`, even a link's end.
    pub fn hold(&self, from: Rank, to: Rank) {
        self.network.lock().hold(from, to);
    }

    /// Undoes [`hold`](Self::hold), and delivers what it kept back.
    pub fn release(&self, from: Rank, to: Rank) {
        self.network.lock().release(from, to);
    }

    /// How many frames `rank` has sent, those of the protocol's own included.
    pub fn frames_sent(&self, rank: Rank) -> u64 {
        *self.network.lock().frames_sent(rank).borrow()
    }

    /// Ends once `rank` has sent this many more `frames`, counted from this call. A test can race a
    /// collective against it, to cancel at every step.
    pub fn sent(&self, rank: Rank, frames: u64) -> impl Future<Output = ()> + Send + use<> {
        let mut sent = self.network.lock().frames_sent(rank);
        let total = sent.borrow().saturating_add(frames);
        async move { _ = sent.wait_for(|&sent| sent >= total).await }
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sim").finish_non_exhaustive()
    }
}
