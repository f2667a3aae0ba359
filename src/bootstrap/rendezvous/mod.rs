//! Ranks meet at an address where rank 0, the leader, listens.
//!
//! Every other rank, a follower, dials the leader and asks to join. Once all have, the leader stops
//! listening, and only then welcomes them, so a rank that dials for the next job cannot reach this
//! one. In an allgather each follower sends its piece to the leader, and the table of all pieces
//! comes down a tree: sending it to every follower would be work that grows as the size squared.

mod follower;
mod leader;
mod meeting;
mod sockets;
#[cfg(test)]
mod tests;
mod wire;

use std::ops::Range;
use std::time::Duration;

use allhands_transports::net::{Identity, Purpose, Secret};
use tokio::time::Instant;

use self::follower::Follower;
use self::leader::Leader;
use super::{Channel, Place, needs_secret};
use crate::Result;
use crate::config::{Address, Settings};

/// How many ranks each rank passes the table on to.
const FAN_OUT: usize = 32;

/// How long past its deadline a follower waits to hear from the leader which ranks are missing.
pub(super) const GRACE: Duration = Duration::from_secs(2);

/// What a rank brings to the rendezvous.
struct Terms {
    address: Address,
    identity: Identity,
    size: usize,
    /// Whether the address is out of other machines' reach.
    is_loopback: bool,
    deadline: Instant,
}

/// Meets the other ranks at `address`. Processes with another `job` name are strays.
pub(super) async fn meet(
    settings: &Settings,
    Place { rank, size }: Place,
    address: Address,
    job: &str,
) -> Result<Channel> {
    let deadline = Instant::now() + settings.startup_timeout;
    let passphrase = settings.secret.as_ref().map(|passphrase| &passphrase.0[..]);
    // A host's own name often maps to loopback there, while other hosts know it by another address.
    // So only in a job with no secret, which those hosts could not join, does the mapping count.
    let is_loopback = address.is_loopback()
        || passphrase.is_none() && sockets::resolves_to_loopback(&address).await;
    if !is_loopback && passphrase.is_none() {
        return Err(needs_secret(format!("the rendezvous {address} is not on loopback")));
    }
    let secret = Secret::from([job.as_bytes(), passphrase.unwrap_or_default()].concat());
    let identity = Identity { secret, epoch: settings.epoch, purpose: Purpose::Rendezvous, rank };
    let terms = Terms { address, identity, size, is_loopback, deadline };
    Ok(match rank {
        0 => Box::new(Leader::meet(&terms).await?),
        _ => Box::new(Follower::meet(&terms).await?),
    })
}

fn parent(rank: usize) -> usize {
    (rank - 1) / FAN_OUT
}

fn children(rank: usize, size: usize) -> Range<usize> {
    let first = rank * FAN_OUT + 1;
    first.min(size)..(first + FAN_OUT).min(size)
}

/// The pauses between attempts: short at first, for ranks that start together.
struct Backoff(Duration);

impl Backoff {
    const FIRST: Duration = Duration::from_millis(1);
    const LONGEST: Duration = Duration::from_millis(200);

    fn new() -> Self {
        Self(Self::FIRST)
    }

    async fn pause(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = self.0.mul_f32(1.25).min(Self::LONGEST);
    }
}
