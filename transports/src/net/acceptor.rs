//! Accepts connections and authenticates them side by side, so that no stray delays a rank.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::descriptors::{is_exhaustion, name_the_limit};
use super::{HandshakeError, Identity, Private};
use crate::Rank;

/// The most handshakes that one listener has under way. One more closes the oldest.
pub const MAX_PENDING_HANDSHAKES: usize = 256;
/// How long a connection has to prove the secret.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after `accept` fails, which it would otherwise do again at once.
const PAUSE: Duration = Duration::from_millis(20);
/// How long a handshake keeps its descriptor when there are no more. Without this, the connection
/// that took the last one would always be closed at once.
const GRACE: Duration = Duration::from_secs(1);

/// A listening socket.
pub trait Listener: AsFd {
    /// Its connections.
    type Stream: AsFd + AsyncRead + AsyncWrite + Unpin + Send + 'static;

    /// The next connection.
    fn poll_stream(&self, cx: &mut Context<'_>) -> Poll<io::Result<Self::Stream>>;
}

impl Listener for TcpListener {
    type Stream = TcpStream;

    fn poll_stream(&self, cx: &mut Context<'_>) -> Poll<io::Result<TcpStream>> {
        self.poll_accept(cx).map_ok(|(stream, _)| stream)
    }
}

impl Listener for UnixListener {
    type Stream = UnixStream;

    fn poll_stream(&self, cx: &mut Context<'_>) -> Poll<io::Result<UnixStream>> {
        self.poll_accept(cx).map_ok(|(stream, _)| stream)
    }
}

/// Why one connection did not get in. The [`Acceptor`] goes on after either.
#[derive(Debug, thiserror::Error)]
pub enum AcceptError {
    /// The connection was a stray, and is closed.
    #[error(transparent)]
    Handshake(#[from] HandshakeError),
    /// The process has no descriptor left. Connections wait in the listener's queue.
    #[error(transparent)]
    OutOfDescriptors(io::Error),
}

type Admission<S> = Result<(Rank, Private<S>), AcceptError>;

/// A listener that yields only connections that proved the job's secret. Dropping it closes the
/// listener and ends the handshakes under way.
#[derive(Debug)]
pub struct Acceptor<L: Listener> {
    listener: Private<L>,
    identity: Identity,
    handshakes: JoinSet<Admission<L::Stream>>,
    oldest_first: VecDeque<(Instant, AbortHandle)>,
    pause: Option<Pin<Box<Sleep>>>,
}

impl<L: Listener> Acceptor<L> {
    /// Answers on `listener` as `identity`.
    pub fn new(listener: L, identity: Identity) -> Self {
        Self {
            listener: Private::new(listener),
            identity,
            handshakes: JoinSet::new(),
            oldest_first: VecDeque::new(),
            pause: None,
        }
    }

    /// The next authenticated connection and the rank that it claims, or the reason that one
    /// connection was turned away. Call it in a loop. It is cancel safe.
    pub async fn accept(&mut self) -> Admission<L::Stream> {
        poll_fn(|cx| self.poll_accept(cx)).await
    }

    /// The polling form of [`accept`](Self::accept).
    pub fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<Admission<L::Stream>> {
        loop {
            match self.handshakes.poll_join_next(cx) {
                Poll::Ready(Some(Ok(admission))) => return Poll::Ready(admission),
                Poll::Ready(Some(Err(_evicted))) => continue,
                Poll::Ready(None) | Poll::Pending => {}
            }
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(cx));
                self.pause = None;
            }
            let accepted = ready!(self.listener.poll_stream(cx));
            self.oldest_first.retain(|(_, handshake)| !handshake.is_finished());
            match accepted {
                Ok(stream) => self.start_handshake(Private::new(stream)),
                Err(error) => {
                    self.pause = Some(Box::pin(sleep(PAUSE)));
                    match self.oldest_first.front() {
                        _ if !is_exhaustion(&error) => {}
                        Some((started, _)) if started.elapsed() < GRACE => {}
                        Some(_) => self.evict_oldest(),
                        None => {
                            let error = AcceptError::OutOfDescriptors(name_the_limit(error));
                            return Poll::Ready(Err(error));
                        }
                    }
                }
            }
        }
    }

    fn start_handshake(&mut self, mut stream: Private<L::Stream>) {
        if self.oldest_first.len() == MAX_PENDING_HANDSHAKES {
            self.evict_oldest();
        }
        let identity = self.identity.clone();
        let handshake = self.handshakes.spawn(async move {
            let admitted = timeout(HANDSHAKE_TIMEOUT, identity.admit(&mut stream)).await;
            let rank = admitted.map_err(|elapsed| HandshakeError::Io(elapsed.into()))??;
            Ok((rank, stream))
        });
        self.oldest_first.push_back((Instant::now(), handshake));
    }

    fn evict_oldest(&mut self) {
        if let Some((_, oldest)) = self.oldest_first.pop_front() {
            oldest.abort();
        }
    }
}
