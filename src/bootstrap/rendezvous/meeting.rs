//! The leader's wait for every follower to join.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use allhands_transports::net::{AcceptError, Acceptor, HandshakeError, raise_limit};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout_at};

use super::wire::{Connection, Message, pass_on};
use super::{Backoff, Terms, follower, sockets};
use crate::bootstrap::list_ranks;
use crate::{Error, Result};

/// How long the leader tries to take over a port that something else holds.
const PORT_PATIENCE: Duration = Duration::from_secs(2);
/// How long a leader whose job has failed stays to tell the ranks that have not come yet.
const LATECOMER_PATIENCE: Duration = Duration::from_secs(5);

/// A process that proved the secret and asked to join.
struct Applicant {
    connection: Connection,
    size: usize,
    patience: Duration,
}

struct Meeting<'a> {
    terms: &'a Terms,
    /// When the first rank gives up. The job ends then, so that all learn who was missing.
    deadline: Instant,
    acceptor: Acceptor<TcpListener>,
    arriving: FuturesUnordered<BoxFuture<'static, Option<Applicant>>>,
    joined: BTreeMap<usize, Connection>,
    /// The applicant that showed the job to be misconfigured.
    misfit: Option<Connection>,
    /// Why a process that spoke the protocol was last turned away.
    last_refusal: Option<HandshakeError>,
}

/// The connections of all followers in rank order. The listener is closed by the time it returns.
pub(super) async fn hold(terms: &Terms) -> Result<Vec<Connection>> {
    raise_limit();
    let mut meeting = Meeting {
        terms,
        deadline: terms.deadline,
        acceptor: Acceptor::new(take_port(terms).await?, terms.identity.clone()),
        arriving: FuturesUnordered::new(),
        joined: BTreeMap::new(),
        misfit: None,
        last_refusal: None,
    };
    match meeting.fill().await {
        Ok(()) => Ok(meeting.joined.into_values().collect()),
        Err(error) => {
            meeting.call_off(&error).await;
            Err(error)
        }
    }
}

/// Listens at the rendezvous. If a leader is there already, dialling it makes a stale one leave,
/// and tells one of this job that it has a double.
async fn take_port(terms: &Terms) -> Result<TcpListener> {
    let give_up = Instant::now() + PORT_PATIENCE;
    let mut backoff = Backoff::new();
    loop {
        let error = match sockets::listen(&terms.address, terms.is_loopback).await {
            Ok(listener) => return Ok(listener),
            Err(error) => error,
        };
        if error.kind() != io::ErrorKind::AddrInUse || Instant::now() >= give_up {
            return Err(Error::startup(format!(
                "rank 0 cannot listen at {}: {error}; set ALLHANDS_RENDEZVOUS to a free port on \
                 rank 0's host",
                terms.address
            )));
        }
        match timeout_at(give_up, follower::apply(terms)).await {
            Ok(Ok((_, Message::Failed(reason)))) => return Err(Error::startup(reason)),
            Ok(Err(HandshakeError::StaleEpoch { ours, theirs })) if ours < theirs => {
                return Err(follower::stale(ours, theirs));
            }
            _ => backoff.pause().await,
        }
    }
}

impl Meeting<'_> {
    async fn fill(&mut self) -> Result<()> {
        while !self.is_full() {
            let Ok(applicant) = timeout_at(self.deadline, self.next_applicant()).await else {
                return Err(self.timed_out());
            };
            let applicant = applicant?;
            let now = Instant::now();
            self.deadline = now + applicant.patience.min(self.deadline - now);
            self.admit(applicant)?;
        }
        Ok(())
    }

    /// A follower that left while it waited may come back, as a restarted container does.
    fn is_full(&mut self) -> bool {
        let followers = self.terms.size - 1;
        if self.joined.len() == followers {
            self.joined.retain(|_, connection| !connection.is_closed());
        }
        self.joined.len() == followers
    }

    async fn next_applicant(&mut self) -> Result<Applicant> {
        loop {
            let accepted = tokio::select! {
                accepted = self.acceptor.accept() => accepted,
                Some(applicant) = self.arriving.next() => match applicant {
                    Some(applicant) => return Ok(applicant),
                    None => continue,
                },
            };
            match accepted {
                Ok((rank, stream)) => {
                    self.arriving.push(Box::pin(hear(Connection::new(rank, stream))));
                }
                Err(AcceptError::OutOfDescriptors(error)) => {
                    let size = self.terms.size;
                    return Err(Error::startup(format!(
                        "rank 0 cannot meet {size} ranks: {error}"
                    )));
                }
                Err(AcceptError::Handshake(refusal)) => match refusal {
                    HandshakeError::StaleEpoch { ours, theirs } if ours < theirs => {
                        // The new leader needs the port, so there is no waiting for latecomers.
                        self.deadline = Instant::now();
                        return Err(follower::stale(ours, theirs));
                    }
                    HandshakeError::Io(_) | HandshakeError::Stranger => {}
                    refusal => self.last_refusal = Some(refusal),
                },
            }
        }
    }

    fn admit(&mut self, Applicant { connection, size, .. }: Applicant) -> Result<()> {
        let (rank, expected) = (connection.rank, self.terms.size);
        let fault = if size != expected || rank >= size {
            format!(
                "ranks disagree on the size: rank {rank} was given {size} but rank 0 was given \
                 {expected}; expected the same size everywhere"
            )
        } else if rank == 0 || self.joined.get(&rank).is_some_and(|first| !first.is_closed()) {
            format!(
                "two processes claim rank {rank}: expected each of 0 to {} exactly once",
                size - 1
            )
        } else {
            self.joined.insert(rank, connection);
            return Ok(());
        };
        self.misfit = Some(connection);
        Err(Error::startup(fault))
    }

    fn timed_out(&self) -> Error {
        let is_missing = |rank: &usize| self.joined.get(rank).is_none_or(Connection::is_closed);
        let missing = list_ranks((1..self.terms.size).filter(is_missing));
        let hint = match &self.last_refusal {
            Some(refusal) => format!("; a process was turned away because {refusal}"),
            None => String::new(),
        };
        Error::startup(format!(
            "timed out at the rendezvous {} waiting for {missing}{hint}",
            self.terms.address
        ))
    }

    /// Gives the reason to those who came, and for a moment to those still on their way.
    async fn call_off(mut self, error: &Error) {
        let mut present: Vec<_> = std::mem::take(&mut self.joined).into_values().collect();
        present.extend(self.misfit.take());
        pass_on(error, &mut present).await;
        let told = 1 + present.len();
        drop(present);
        let _ = timeout_at(self.deadline.min(Instant::now() + LATECOMER_PATIENCE), async {
            for _ in told..self.terms.size {
                let Ok(late) = self.next_applicant().await else { return };
                pass_on(error, &mut [late.connection]).await;
            }
        })
        .await;
    }
}

async fn hear(mut connection: Connection) -> Option<Applicant> {
    match connection.read(1).await {
        Ok(Message::Join { size, patience }) => Some(Applicant { connection, size, patience }),
        _ => None,
    }
}
