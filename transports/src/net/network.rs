//! The fabric of real links: it runs every attempt to link, and reports one result per peer.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, io, mem};

use futures::future::{AbortHandle, Abortable, BoxFuture, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::net::{TcpListener, UnixListener};

use super::descriptors::Spare;
use super::dial::join_errors;
use super::directory::Directory;
use super::settle::{Outcome, Pair, decline};
use super::{AcceptError, Acceptor, Listener, Private, name_the_limit};
use crate::{Fabric, LinkKind, Rank};

/// Links one rank with the other processes of its job. It makes progress only while
/// [`poll_link`](Fabric::poll_link) is polled.
pub struct Network {
    directory: Arc<Directory>,
    unix: Option<Acceptor<UnixListener>>,
    tcp: Option<Acceptor<TcpListener>>,
    spare: Spare,
    attempts: FuturesUnordered<Abortable<BoxFuture<'static, (Rank, Outcome)>>>,
    linking: HashMap<Rank, Linking>,
    /// By rank: whether its one result has been given.
    is_reported: Vec<bool>,
    waker: Waker,
}

/// A peer with attempts under way: this rank's dial, and one for each connection from the peer.
struct Linking {
    pair: Arc<Pair>,
    attempts: Vec<AbortHandle>,
    failed: usize,
    failure: Option<io::Error>,
    /// Whether `open` asked for this peer. If not, nobody here awaits news of a failure.
    is_wanted: bool,
}

impl Network {
    pub(super) fn new(
        directory: Directory,
        unix: Option<Acceptor<UnixListener>>,
        tcp: Option<Acceptor<TcpListener>>,
    ) -> Self {
        let mut spare = Spare::default();
        spare.restore();
        Self {
            is_reported: vec![false; directory.options.size],
            directory: Arc::new(directory),
            unix,
            tcp,
            spare,
            attempts: FuturesUnordered::new(),
            linking: HashMap::new(),
            waker: Waker::noop().clone(),
        }
    }

    /// Each rank's host, numbered from 0 in order of first appearance. All ranks get the same.
    pub fn hosts(&self) -> Vec<u32> {
        self.directory.hosts()
    }

    /// The link that ranks `a` and `b` will try first, which is `Local` for a rank and itself. All
    /// ranks get the same answer.
    ///
    /// # Panics
    /// If either is not a rank of the job.
    pub fn link_kind(&self, a: Rank, b: Rank) -> LinkKind {
        let cards = &self.directory.cards;
        // Two ranks with nothing in common have both failed to start.
        if a == b {
            LinkKind::Local
        } else {
            cards[a].best_link(&cards[b]).unwrap_or(LinkKind::Tcp)
        }
    }

    /// Whether more ranks may run on this rank's CPUs than there are of those CPUs.
    pub fn is_crowded(&self) -> bool {
        self.directory.is_crowded()
    }

    /// The state of `peer`, unless it is no peer or has had its result.
    fn linking(&mut self, peer: Rank) -> Option<&mut Linking> {
        if peer == self.directory.options.rank || *self.is_reported.get(peer)? {
            return None;
        }
        Some(self.linking.entry(peer).or_insert_with(|| Linking {
            pair: Arc::new(Pair::new(self.directory.clone(), peer)),
            attempts: Vec::new(),
            failed: 0,
            failure: None,
            is_wanted: false,
        }))
    }

    fn attempt<F>(&mut self, peer: Rank, run: impl FnOnce(Arc<Pair>) -> F)
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let Some(linking) = self.linking(peer) else { return };
        let outcome = run(linking.pair.clone()).map(move |outcome| (peer, outcome));
        let (attempt, handle) = abortable(outcome.boxed());
        linking.attempts.push(handle);
        self.attempts.push(attempt);
    }

    fn take_in_connections(&mut self, cx: &mut Context<'_>) {
        while let Some((peer, stream)) = next_connection(&mut self.unix, &mut self.spare, cx) {
            if self.spare.restore() {
                self.attempt(peer, |pair| async move { pair.settle_unix(stream).await });
            } else {
                self.attempt(peer, |_| decline(stream).map(Err));
            }
        }
        while let Some((peer, stream)) = next_connection(&mut self.tcp, &mut self.spare, cx) {
            if self.spare.restore() {
                self.attempt(peer, |pair| async move {
                    pair.prepare(&stream)?;
                    pair.settle_tcp(stream).await
                });
            } else {
                self.attempt(peer, |_| decline(stream).map(Err));
            }
        }
    }

    /// Records how one attempt ended, and returns the peer's result if that decides it. A failure
    /// waits for the other attempts: the peer may have linked, sent and left in the meantime.
    fn conclude(&mut self, peer: Rank, outcome: Outcome) -> Option<Outcome> {
        let mut linking = self.linking.remove(&peer)?;
        let outcome = outcome.map_err(name_the_limit);
        let outcome = outcome.map_err(|error| join_errors(linking.failure.take(), error));
        match outcome {
            Err(error) if linking.failed + 1 < linking.attempts.len() => {
                (linking.failed, linking.failure) = (linking.failed + 1, Some(error));
                self.linking.insert(peer, linking);
                None
            }
            Err(error) if !linking.is_wanted => {
                tracing::debug!(peer, %error, "a connection from a peer came to nothing");
                None
            }
            outcome => {
                linking.attempts.iter().for_each(AbortHandle::abort);
                self.is_reported[peer] = true;
                Some(outcome)
            }
        }
    }
}

impl Fabric for Network {
    fn open(&mut self, peer: Rank) {
        if self.linking(peer).is_some_and(|linking| !mem::replace(&mut linking.is_wanted, true)) {
            self.spare.restore();
            self.attempt(peer, |pair| async move { pair.dial().await });
            self.waker.wake_by_ref();
        }
    }

    fn poll_link(&mut self, cx: &mut Context<'_>) -> Poll<(Rank, Outcome)> {
        self.waker.clone_from(cx.waker());
        self.take_in_connections(cx);
        while let Poll::Ready(Some(ended)) = self.attempts.poll_next_unpin(cx) {
            if let Ok((peer, outcome)) = ended
                && let Some(outcome) = self.conclude(peer, outcome)
            {
                return Poll::Ready((peer, outcome));
            }
        }
        Poll::Pending
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").field("options", &self.directory.options).finish_non_exhaustive()
    }
}

fn next_connection<L: Listener>(
    acceptor: &mut Option<Acceptor<L>>,
    spare: &mut Spare,
    cx: &mut Context<'_>,
) -> Option<(Rank, Private<L::Stream>)> {
    while let Poll::Ready(admission) = acceptor.as_mut()?.poll_accept(cx) {
        match admission {
            Ok(connection) => return Some(connection),
            Err(AcceptError::OutOfDescriptors(_)) => spare.release(),
            Err(AcceptError::Handshake(error)) => tracing::debug!(%error, "dropped a connection"),
        }
    }
    None
}
