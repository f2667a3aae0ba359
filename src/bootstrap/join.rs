//! Turns a bootstrap into a network, in two allgathers: one for the secret, one for the addresses.

use allhands_transports::net::{self, Card, Listeners, Secret};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Bootstrap, MAX_PIECE, launcher, list_ranks, needs_secret, rendezvous};
use crate::config::{Settings, check_place};
use crate::{Error, Result};

/// A process that has found the rest of its job.
pub(crate) struct Joined {
    pub(crate) rank: usize,
    pub(crate) size: usize,
    /// `None` for rank 0 of 1.
    pub(crate) network: Option<net::Network>,
}

const ALONE: Joined = Joined { rank: 0, size: 1, network: None };

/// What each rank says before any listens.
#[derive(Serialize, Deserialize)]
struct Hello {
    rank: usize,
    size: usize,
    /// Equal on ranks that share a loopback interface.
    host: Option<String>,
    has_secret: bool,
    /// From rank 0, random text that makes this run's secret its own.
    salt: String,
}

/// Finds the other ranks, by the user's bootstrap, the settings or the launcher, in that order.
pub(crate) async fn join(settings: &Settings) -> Result<Joined> {
    let joining = async {
        if let Some(custom) = &settings.bootstrap {
            return join_by(&mut *custom.lock().await, false, settings).await;
        }
        match launcher::open(settings).await? {
            Some(mut open) => join_by(&mut *open.bootstrap, open.is_loopback, settings).await,
            None => Ok(ALONE),
        }
    };
    // The rendezvous goes first, as it can say which ranks are missing.
    let limit = settings.startup_timeout + 2 * rendezvous::GRACE;
    tokio::time::timeout(limit, joining).await.unwrap_or_else(|_| {
        Err(Error::startup(format!(
            "timed out after {:?} waiting for the other ranks; every process of the job must \
             connect, within ALLHANDS_STARTUP_TIMEOUT",
            settings.startup_timeout
        )))
    })
}

async fn join_by(
    bootstrap: &mut dyn Bootstrap,
    is_loopback: bool,
    settings: &Settings,
) -> Result<Joined> {
    let (rank, size) = (bootstrap.rank(), bootstrap.size());
    check_place(rank, size)?;
    if size == 1 {
        return bootstrap.finish().await.map(|()| ALONE);
    }
    let salt = if rank == 0 { Secret::generate_text().map_err(Error::startup)? } else { "".into() };
    let hello = Hello { rank, size, host: host(), has_secret: settings.secret.is_some(), salt };
    let hellos = allgather(bootstrap, &hello).await?;
    check_places(&hellos)?;
    let loopback_only =
        is_loopback || hello.host.is_some() && hellos.iter().all(|other| other.host == hello.host);
    let secret = job_secret(&hellos, loopback_only || bootstrap.is_private(), settings)?;

    let listeners = Listeners::bind(net::Options {
        rank,
        size,
        secret,
        epoch: settings.epoch,
        transports: settings.transports.clone(),
        interface: settings.interface.clone(),
        loopback_only,
        lost_after: settings.lost_after,
    });
    // A rank that cannot listen says so, to spare the others the wait.
    let card = listeners.as_ref().map(Listeners::card).map_err(ToString::to_string);
    let cards = allgather(bootstrap, &card).await?;
    bootstrap.finish().await?;
    let cards = cards.into_iter().enumerate().map(|(rank, card)| {
        card.map_err(|reason| Error::startup(format!("rank {rank} cannot listen: {reason}")))
    });
    let cards: Vec<Card> = cards.collect::<Result<_>>()?;
    let network = listeners.and_then(|listeners| listeners.into_network(cards));
    Ok(Joined { rank, size, network: Some(network.map_err(Error::startup)?) })
}

async fn allgather<T: Serialize + DeserializeOwned + Sync>(
    bootstrap: &mut dyn Bootstrap,
    mine: &T,
) -> Result<Vec<T>> {
    let mine = postcard::to_stdvec(mine).map_err(Error::startup)?;
    if mine.len() > MAX_PIECE {
        return Err(Error::startup("this host has too many addresses; set ALLHANDS_INTERFACE"));
    }
    let pieces = bootstrap.allgather(&mine).await?;
    if pieces.len() != bootstrap.size() {
        return Err(Error::startup(format!(
            "the bootstrap's allgather returned {} entries: expected {}, one for each rank",
            pieces.len(),
            bootstrap.size()
        )));
    }
    let decode = |(rank, piece): (usize, &Vec<u8>)| {
        postcard::from_bytes(piece).map_err(|error| {
            Error::startup(format!("what rank {rank} sent cannot be read ({error})"))
        })
    };
    pieces.iter().enumerate().map(decode).collect()
}

fn check_places(hellos: &[Hello]) -> Result<()> {
    let size = hellos.len();
    match hellos.iter().enumerate().find(|&(at, hello)| (hello.rank, hello.size) != (at, size)) {
        None => Ok(()),
        Some((at, hello)) => Err(Error::startup(format!(
            "a process claims to be rank {} of {}: expected rank {at} of {size}",
            hello.rank, hello.size
        ))),
    }
}

/// The salt and the user's secret. The salt alone will do where outsiders cannot see or use it.
fn job_secret(hellos: &[Hello], salt_will_do: bool, settings: &Settings) -> Result<Secret> {
    let salt = hellos[0].salt.as_bytes();
    let lacking = || hellos.iter().filter(|hello| !hello.has_secret).map(|hello| hello.rank);
    match &settings.secret {
        Some(given) if lacking().next().is_none() => Ok([salt, &given.0].concat().into()),
        _ if salt_will_do => Ok(salt.into()),
        _ => Err(needs_secret(format!(
            "the ranks span hosts with no private channel between them, and ALLHANDS_SECRET is not \
             set on {}",
            list_ranks(lacking())
        ))),
    }
}

/// Names this kernel and network namespace. Clones of one virtual machine differ only in host name.
fn host() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::fs::read_link("/proc/thread-self/ns/net").ok()?;
    Some(format!("{boot}{}{:?}", namespace.display(), rustix::system::uname().nodename()))
}
