//! The sockets on which a rank waits for its peers.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, UnixListener};

use super::addresses::Interfaces;
use super::card::{Card, Cpus, Host, KINDS};
use super::directory::Directory;
use super::rdma::Rdma;
use super::{Acceptor, Identity, Network, Purpose, Secret, context, descriptors, invalid, random};
use crate::{LinkKind, MAX_RANKS, Rank};

/// One rank's settings.
#[derive(Clone, Debug)]
pub struct Options {
    /// This rank.
    pub rank: Rank,
    /// How many ranks the job has.
    pub size: usize,
    /// What every connection must prove.
    pub secret: Secret,
    /// Which run of the job this is.
    pub epoch: u64,
    /// The kinds of link that this rank may use, in any order.
    pub transports: Vec<LinkKind>,
    /// The name or address of the only interface to listen on.
    pub interface: Option<String>,
    /// Listen on loopback alone, whatever `interface` says.
    pub loopback_only: bool,
    /// How soon a host that stops answering is found to be lost. Under 2 s counts as 2 s.
    pub lost_after: Duration,
    /// Which RDMA port to use, and how.
    pub verbs: VerbsSettings,
    /// Shows the user a warning.
    pub warn: fn(&str),
}

/// What a user may say about RDMA. Whatever is `None` is chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VerbsSettings {
    /// The device's name, such as `mlx5_0`.
    pub device: Option<String>,
    /// The device's port.
    pub port: Option<u8>,
    /// The entry of the port's GID table to send from.
    pub gid_index: Option<u8>,
    /// The traffic class of all packets.
    pub traffic_class: Option<u8>,
}

impl Options {
    pub(super) fn identity(&self) -> Identity {
        let (secret, epoch, rank) = (self.secret.clone(), self.epoch, self.rank);
        Identity { secret, epoch, purpose: Purpose::Link, rank }
    }
}

/// A rank that can be dialled, but does not yet know its peers. Early diallers wait in the kernel.
#[derive(Debug)]
pub struct Listeners {
    options: Options,
    pub(super) card: Card,
    interfaces: Interfaces,
    rdma: Option<Rdma>,
    unix: Option<Acceptor<UnixListener>>,
    tcp: Option<Acceptor<TcpListener>>,
}

impl Listeners {
    /// Starts listening, and raises the process's soft limit on open files to the hard one. Call it
    /// inside the tokio runtime that will poll the [`Network`].
    pub fn bind(options: Options) -> io::Result<Self> {
        let Options { rank, size, .. } = options;
        if rank >= size || size > MAX_RANKS {
            let expected = format!("a rank below the size, and a size of at most {MAX_RANKS}");
            return Err(invalid(format!(
                "rank {rank} of {size} is impossible: expected {expected}"
            )));
        }
        descriptors::raise_limit();
        let interfaces = Interfaces::of_this_host()?;
        let rdma = Rdma::new(&options)?;
        let has_adapter = rdma.as_ref().is_some_and(|rdma| rdma.lack().is_none());
        let mut card = Card {
            transports: KINDS
                .into_iter()
                .filter(|kind| options.transports.contains(kind))
                .filter(|&kind| kind != LinkKind::Verbs || has_adapter)
                .collect(),
            allows_verbs: rdma.is_some(),
            host: Host::here()?,
            cpus: Cpus::here(),
            socket_id: random()?,
            port: 0,
            addresses: Vec::new(),
        };
        let (mut unix, mut tcp) = (None, None);
        if card.transports.contains(&LinkKind::Shm) {
            let listener = UnixListener::bind(card.socket_path())
                .map_err(|error| context("listening on a Unix socket", error))?;
            unix = Some(Acceptor::new(listener, options.identity()));
        }
        if card.needs_port()
            && let Some(offer) = interfaces.offer(&options)?
        {
            let listener = listen(SocketAddr::new(offer.bind, 0))
                .map_err(|error| context(format_args!("listening on {}", offer.bind), error))?;
            (card.port, card.addresses) = (listener.local_addr()?.port(), offer.addresses);
            tcp = Some(Acceptor::new(listener, options.identity()));
        } else {
            card.transports.retain(|&kind| kind == LinkKind::Shm);
        }
        Ok(Self { options, card, interfaces, rdma, unix, tcp })
    }

    /// What every other rank needs to know about this one.
    pub fn card(&self) -> Card {
        self.card.clone()
    }

    /// Joins the ranks whose cards these are, in rank order and this rank's among them.
    ///
    /// # Errors
    /// A card is missing or malformed, or this rank has no way to link with some peer.
    pub fn into_network(self, cards: Vec<Card>) -> io::Result<Network> {
        let directory =
            Directory::new(self.options, &self.card, self.interfaces, self.rdma, cards)?;
        Ok(Network::new(directory, self.unix, self.tcp))
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    // The longest queue allowed: a full one drops packets, which makes a busy rank look lost.
    socket.listen(i32::MAX)?;
    TcpListener::from_std(socket.into())
}
