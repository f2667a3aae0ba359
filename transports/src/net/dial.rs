//! Reaches out to a peer: over its Unix socket if it is on this host, else over TCP.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{sleep, timeout};

use super::settle::{Outcome, Pair};
use super::{HandshakeError, Private, context};
use crate::LinkKind;

/// The head start of each address over the next.
const STAGGER: Duration = Duration::from_millis(25);
/// The first wait before dialling a listener again that hung up. Each further one is twice as long.
const FIRST_BACKOFF: Duration = Duration::from_millis(2);

impl Pair {
    pub(super) async fn dial(&self) -> Outcome {
        if !self.directory.shares(self.peer, LinkKind::Shm) {
            return self.race_addresses().await;
        }
        let cause = match self.dial_unix().await {
            Err(cause) if self.directory.shares(self.peer, LinkKind::Tcp) => cause,
            outcome => return outcome,
        };
        let link = self.race_addresses().await?;
        tracing::warn!(peer = self.peer, %cause, "using TCP, because shared memory failed");
        Ok(link)
    }

    async fn dial_unix(&self) -> Outcome {
        let path = self.directory.cards[self.peer].socket_path();
        let connect = || async {
            loop {
                match UnixStream::connect(&path).await {
                    // The listener's queue is full, so the peer is alive.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(STAGGER).await,
                    connected => return connected.map(Private::new),
                }
            }
        };
        let outcome = async { self.settle_unix(self.authenticate(connect).await?).await };
        outcome.await.map_err(|error| context("dialling its Unix socket", error))
    }

    async fn race_addresses(&self) -> Outcome {
        let dial = |(place, address)| async move {
            if place > 0 {
                sleep(STAGGER * place).await;
            }
            let outcome = self.dial_tcp(address).await;
            outcome.map_err(|error| context(format_args!("dialling {address}"), error))
        };
        let routes = self.directory.routes(self.peer);
        let mut race: FuturesUnordered<_> = (0..).zip(routes).map(dial).collect();
        let mut failure = None;
        while let Some(outcome) = race.next().await {
            match outcome {
                Ok(link) => return Ok(link),
                Err(error) => failure = Some(join_errors(failure, error)),
            }
        }
        Err(failure.unwrap_or_else(|| io::Error::other("it has no address to dial")))
    }

    async fn dial_tcp(&self, address: SocketAddr) -> Outcome {
        let connect = || async {
            let stream =
                Private::new(timeout(self.patience(), TcpStream::connect(address)).await??);
            self.prepare(&stream)?;
            Ok(stream)
        };
        self.settle_tcp(self.authenticate(connect).await?).await
    }

    /// Connects and shakes hands, and does so again if the listener hangs up: it may be shedding
    /// load, and a dead one will refuse the next connection.
    async fn authenticate<S, F>(&self, connect: impl Fn() -> F) -> io::Result<Private<S>>
    where
        S: AsFd + AsyncRead + AsyncWrite + Unpin,
        F: Future<Output = io::Result<Private<S>>>,
    {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let identity = self.directory.options.identity();
        let mut backoff = FIRST_BACKOFF;
        loop {
            let mut stream = connect().await?;
            let error = match identity.introduce(&mut stream, self.peer).await {
                Ok(()) => return Ok(stream),
                Err(HandshakeError::Io(error)) => error,
                Err(refusal) => {
                    return Err(io::Error::new(io::ErrorKind::PermissionDenied, refusal));
                }
            };
            let has_hung_up = matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof);
            if !has_hung_up || backoff > self.patience() / 2 {
                return Err(error);
            }
            drop(stream);
            sleep(backoff).await;
            backoff *= 2;
        }
    }

    fn patience(&self) -> Duration {
        self.directory.options.lost_after.max(crate::tcp::MIN_LOST_AFTER)
    }
}

/// One error that tells of both, with the kind of the first.
pub(super) fn join_errors(earlier: Option<io::Error>, error: io::Error) -> io::Error {
    match earlier {
        Some(earlier) => io::Error::new(earlier.kind(), format!("{earlier}; {error}")),
        None => error,
    }
}
