//! Counts of what a rank has done, for dashboards and for finding a straggler.

use std::collections::HashMap;
use std::time::Duration;

use allhands_transports::Traffic;

use crate::{Communicator, LinkKind};

/// What a rank has done since it joined the job, over all of its communicators.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The calls that it has begun: collectives, sends and receives, and the library's own.
    pub calls: u64,
    /// The members that it has had a link with, in rank order.
    pub peers: Vec<PeerStats>,
}

/// What has passed between a rank and one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerStats {
    /// The peer, numbered as in the communicator.
    pub rank: usize,
    /// The link between the two.
    pub link: LinkKind,
    /// The messages sent to the peer.
    pub messages: u64,
    /// The bytes of data sent to the peer.
    pub sent: u64,
    /// The bytes of data received from the peer.
    pub received: u64,
    /// How long calls have waited for the peer, summed over the calls. A wait counts once it has
    /// ended, and only from when the call stopped spinning.
    pub waited: Duration,
}

impl Stats {
    /// The bytes of data sent and received over links of one kind.
    pub fn bytes_over(&self, link: LinkKind) -> u64 {
        let peers = self.peers.iter().filter(|peer| peer.link == link);
        peers.map(|peer| peer.sent + peer.received).sum()
    }

    /// The peer that calls have waited for the longest, if they have waited at all.
    pub fn slowest_peer(&self) -> Option<&PeerStats> {
        self.peers.iter().filter(|peer| !peer.waited.is_zero()).max_by_key(|peer| peer.waited)
    }
}

impl Communicator {
    /// This rank's counts so far. It is no collective, and asks nothing of the peers.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(2, |world| async move {
    /// let before = world.stats();
    /// world.bcast(&mut [0_u8; 100], 0).await?;
    /// let after = world.stats();
    /// assert_eq!(after.calls - before.calls, 1);
    /// assert_eq!(after.peers[0].rank, 1 - world.rank());
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    pub fn stats(&self) -> Stats {
        let Ok(endpoint) = self.engine().shared.enter() else { return Stats::default() };
        let (calls, traffic): (_, HashMap<_, _>) =
            (endpoint.calls_begun(), endpoint.traffic().collect());
        drop(endpoint);
        let others = self.scope.group().iter().enumerate().filter(|&(rank, _)| rank != self.rank());
        let peers = others.filter_map(|(rank, member)| {
            let Traffic { link, messages, sent, received, waited } = *traffic.get(&member)?;
            Some(PeerStats { rank, link: link?, messages, sent, received, waited })
        });
        Stats { calls, peers: peers.collect() }
    }
}
