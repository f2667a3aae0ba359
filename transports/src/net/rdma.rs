//! Tries RDMA on a pair's TCP connection, and says why if the pair has to do without.

use std::io;
use std::sync::Once;

use tokio::net::TcpStream;

use super::directory::Directory;
use super::{Options, Private};
use crate::verbs::{self, Adapter};
use crate::{Link, LinkKind, Rank};

/// The RDMA side of a rank that allows `verbs`.
#[derive(Debug)]
pub(super) struct Rdma {
    adapter: Result<Adapter, String>,
    warning: Once,
}

impl Rdma {
    /// # Errors
    /// The rank allows nothing but `verbs`, and cannot use it.
    pub(super) fn new(options: &Options) -> io::Result<Option<Self>> {
        if !options.transports.contains(&LinkKind::Verbs) {
            return Ok(None);
        }
        match Adapter::new(&options.verbs, options.size - 1) {
            Err(reason) if options.transports == [LinkKind::Verbs] => Err(no_way(&reason)),
            adapter => Ok(Some(Self { adapter, warning: Once::new() })),
        }
    }

    /// Why the rank cannot use RDMA at all, and what to do about that.
    pub(super) fn lack(&self) -> Option<&str> {
        self.adapter.as_ref().err().map(String::as_str)
    }
}

fn no_way(reason: &str) -> io::Error {
    io::Error::other(format!("RDMA failed, and ALLHANDS_TRANSPORTS does not allow tcp: {reason}"))
}

impl Directory {
    /// The RDMA link to `peer`, or else the stream back. The peer comes to the same end.
    pub(super) async fn try_rdma(
        &self,
        peer: Rank,
        mut stream: Private<TcpStream>,
    ) -> io::Result<Result<Box<dyn Link>, Private<TcpStream>>> {
        let Some(rdma) = self.rdma.as_ref().filter(|_| self.cards[peer].allows_verbs) else {
            return Ok(Err(stream));
        };
        let Options { rank, lost_after, warn, .. } = self.options;
        let reason = match verbs::connect(&rdma.adapter, &mut stream).await? {
            Ok(connection) => return connection.into_link(stream, lost_after).map(Ok),
            Err(refusal) => {
                format!("on rank {}, {}", if refusal.is_own { rank } else { peer }, refusal.reason)
            }
        };
        if !self.shares(peer, LinkKind::Tcp) {
            return Err(no_way(&reason));
        }
        rdma.warning.call_once(|| {
            warn(&format!("rank {rank} uses TCP instead of RDMA to reach rank {peer}: {reason}"));
        });
        Ok(Err(stream))
    }
}
