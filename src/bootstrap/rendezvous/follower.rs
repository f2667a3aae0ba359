//! The side of the rendezvous that every rank but 0 takes.

use std::io;
use std::net::IpAddr;

use allhands_transports::net::{AcceptError, Acceptor, HandshakeError};
use async_trait::async_trait;
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout_at};

use super::wire::{Connection, Message, broadcast, pass_on};
use super::{Backoff, GRACE, Terms, children, parent, sockets};
use crate::bootstrap::Place;
use crate::config::Address;
use crate::{Bootstrap, Error, Result};

pub(super) struct Follower {
    place: Place,
    leader: Connection,
    /// Where the table comes from, if not from the leader.
    parent: Option<Connection>,
    children: Vec<Connection>,
}

impl Follower {
    pub(super) async fn meet(terms: &Terms) -> Result<Self> {
        let (leader, is_loopback) = join(terms).await?;
        let place = Place { rank: terms.identity.rank, size: terms.size };
        let mut follower = Self { place, leader, parent: None, children: Vec::new() };
        follower.build_tree(terms, is_loopback).await?;
        Ok(follower)
    }

    async fn build_tree(&mut self, terms: &Terms, is_loopback: bool) -> Result<()> {
        let Place { rank, size } = self.place;
        let leader_ip = self.leader.stream.peer_addr().map_err(|e| self.leader.lost(e))?.ip();
        let mut acceptor = None;
        if !children(rank, size).is_empty() {
            let cannot = |error| Error::startup(format!("rank {rank} cannot listen: {error}"));
            let anywhere = Address::of(leader_ip, 0);
            let listener = sockets::listen(&anywhere, is_loopback).await.map_err(cannot)?;
            let port = listener.local_addr().map_err(cannot)?.port();
            self.leader.send(&Message::Listening { port }.encode()).await?;
            acceptor = Some(Acceptor::new(listener, terms.identity.clone()));
        }
        if parent(rank) != 0 {
            self.parent = Some(self.dial_parent(terms, leader_ip).await?);
        }
        if let Some(acceptor) = acceptor {
            // The leader has nothing to say now, unless the job has failed.
            self.children = tokio::select! {
                children = accept_children(acceptor, self.place) => children?,
                said = self.leader.receive(1) => return said.and(Err(self.leader.out_of_turn())),
            };
        }
        Ok(())
    }

    async fn dial_parent(&mut self, terms: &Terms, leader_ip: IpAddr) -> Result<Connection> {
        let Message::Parent { ip, port } = self.leader.receive(1).await? else {
            return Err(self.leader.out_of_turn());
        };
        let (address, rank) = (Address::of(ip.unwrap_or(leader_ip), port), parent(self.place.rank));
        sockets::dial(&address, &terms.identity, rank).await.map_err(|error| {
            Error::startup(format!("cannot reach rank {rank} at {address}: {error}"))
        })
    }

    async fn exchange(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.leader.send(&Message::Piece(mine.to_vec()).encode()).await?;
        let parent = self.parent.as_mut().unwrap_or(&mut self.leader);
        let message = parent.receive(self.place.size).await?;
        let Message::Table(table) = &message else { return Err(parent.out_of_turn()) };
        broadcast(&mut self.children, &message).await?;
        Ok(table.clone())
    }
}

#[async_trait]
impl Bootstrap for Follower {
    fn rank(&self) -> usize {
        self.place.rank
    }

    fn size(&self) -> usize {
        self.place.size
    }

    fn is_private(&self) -> bool {
        false
    }

    async fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let outcome = self.exchange(mine).await;
        if let Err(error) = &outcome {
            pass_on(error, &mut self.children).await;
            pass_on(error, std::slice::from_mut(&mut self.leader)).await;
        }
        outcome
    }
}

/// Applies until the leader is there and has everyone. Also says whether it listened on loopback.
async fn join(terms: &Terms) -> Result<(Connection, bool)> {
    let address = &terms.address;
    let mut backoff = Backoff::new();
    loop {
        let attempt = timeout_at(terms.deadline + GRACE, apply(terms)).await;
        let cause = match attempt.unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into())) {
            Ok((leader, Message::Welcome { is_loopback })) => return Ok((leader, is_loopback)),
            Ok((_, Message::Failed(reason))) => return Err(Error::startup(reason)),
            Ok((leader, _)) => return Err(leader.out_of_turn()),
            Err(HandshakeError::StaleEpoch { ours, theirs }) if ours < theirs => {
                return Err(stale(ours, theirs));
            }
            // A stale leader leaves on hearing of the higher epoch.
            Err(error @ HandshakeError::StaleEpoch { .. }) => error.to_string(),
            Err(HandshakeError::Io(error)) => error.to_string(),
            Err(refusal) => {
                return Err(Error::startup(format!(
                    "cannot join at {address}: {refusal}; check that ALLHANDS_RENDEZVOUS and \
                     ALLHANDS_SECRET are the same on every rank, and that the port is the job's own"
                )));
            }
        };
        if Instant::now() >= terms.deadline {
            return Err(Error::startup(format!(
                "timed out at the rendezvous {address} waiting for rank 0: {cause}"
            )));
        }
        backoff.pause().await;
    }
}

/// Asks the leader once to let this rank join, and waits for the answer.
pub(super) async fn apply(terms: &Terms) -> Result<(Connection, Message), HandshakeError> {
    let mut leader = sockets::dial(&terms.address, &terms.identity, 0).await?;
    let request = Message::Join { size: terms.size, patience: terms.deadline - Instant::now() };
    leader.send(&request.encode()).await.map_err(io::Error::other)?;
    let answer = leader.read(1).await?;
    Ok((leader, answer))
}

pub(super) fn stale(ours: u64, theirs: u64) -> Error {
    Error::startup(format!("epoch {ours} is stale: the job has been restarted at epoch {theirs}"))
}

async fn accept_children(
    mut acceptor: Acceptor<TcpListener>,
    Place { rank, size }: Place,
) -> Result<Vec<Connection>> {
    let expected = children(rank, size);
    let mut accepted = Vec::new();
    while accepted.len() < expected.len() {
        match acceptor.accept().await {
            Ok((child, stream)) if expected.contains(&child) => {
                accepted.push(Connection::new(child, stream));
            }
            Err(AcceptError::OutOfDescriptors(error)) => return Err(Error::startup(error)),
            Ok(_) | Err(AcceptError::Handshake(_)) => {}
        }
    }
    Ok(accepted)
}
