//! Listening and dialling by name.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use allhands_transports::net::{
    HANDSHAKE_TIMEOUT, HandshakeError, Identity, Private, name_the_limit,
};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::timeout;

use super::wire::Connection;
use crate::bootstrap::on_thread;
use crate::config::Address;

/// How long one attempt to connect may take, so that a silent address does not hold up the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// The kernel cuts this to its own limit.
const BACKLOG: u32 = 1 << 16;

async fn resolve(address: &Address) -> io::Result<Vec<SocketAddr>> {
    let Address { host, port } = address.clone();
    match host.parse() {
        Ok(ip) => Ok(vec![SocketAddr::new(ip, port)]),
        Err(_) => on_thread(move || Ok((host, port).to_socket_addrs()?.collect())).await?,
    }
}

pub(super) async fn resolves_to_loopback(address: &Address) -> bool {
    resolve(address).await.is_ok_and(|found| found.iter().all(|at| at.ip().is_loopback()))
}

/// A socket that neither minds nor blocks others' use of its port, short of listening on it.
fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let socket = socket.map_err(name_the_limit)?;
    socket.set_reuseaddr(true)?;
    Ok(socket)
}

/// Listens at `address` if it is on loopback, and otherwise at its port on every interface.
pub(super) async fn listen(address: &Address, is_loopback: bool) -> io::Result<TcpListener> {
    let everywhere: [IpAddr; 2] = [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
    let candidates = if is_loopback {
        resolve(address).await?
    } else {
        everywhere.map(|ip| SocketAddr::new(ip, address.port)).into()
    };
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for candidate in candidates {
        outcome = listen_at(candidate);
        // A host may lack either version of IP. Any other failure would repeat, or hide a rival.
        if !outcome.as_ref().is_err_and(|error| {
            matches!(error.raw_os_error(), Some(libc::EAFNOSUPPORT | libc::EADDRNOTAVAIL))
        }) {
            break;
        }
    }
    outcome
}

fn listen_at(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket_for(address)?;
    if address.is_ipv6() {
        rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    }
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Reaches `rank` at whichever of the name's addresses answers first. If none does, a refusal
/// counts for more than a failure to connect.
pub(super) async fn dial(
    address: &Address,
    identity: &Identity,
    rank: usize,
) -> Result<Connection, HandshakeError> {
    let found = resolve(address).await?;
    let mut attempts: FuturesUnordered<_> =
        found.into_iter().map(|at| dial_at(at, identity, rank)).collect();
    let mut failure = HandshakeError::Io(io::ErrorKind::AddrNotAvailable.into());
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(connection) => return Ok(connection),
            Err(error) if matches!(failure, HandshakeError::Io(_)) => failure = error,
            Err(_) => {}
        }
    }
    Err(failure)
}

async fn dial_at(
    address: SocketAddr,
    identity: &Identity,
    rank: usize,
) -> Result<Connection, HandshakeError> {
    let connecting = timeout(CONNECT_TIMEOUT, socket_for(address)?.connect(address));
    let mut stream = Private::new(connecting.await.map_err(io::Error::from)??);
    // With nobody listening, a socket that is given the very port that it dials connects to itself.
    if stream.local_addr()? == stream.peer_addr()? {
        return Err(io::Error::from(io::ErrorKind::ConnectionRefused).into());
    }
    let introduced = timeout(HANDSHAKE_TIMEOUT, identity.introduce(&mut stream, rank));
    introduced.await.map_err(io::Error::from)??;
    Ok(Connection::new(rank, stream))
}
