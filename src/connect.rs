//! From a configuration to the world communicator.

use std::sync::Arc;

use allhands_algorithms::{CallKind, Placement, Signature, Team};
use allhands_transports::local::{LocalFabric, LocalLink};
use allhands_transports::net::Network;
use allhands_transports::{ContextId, Fabric, LinkKind};
use tokio_util::task::AbortOnDropHandle;

use crate::bootstrap::{self, Joined};
use crate::communicator::Limit;
use crate::component::{Founding, Roster, Terms};
use crate::config::Settings;
use crate::engine::{Engine, Host};
use crate::ladder::Pace;
use crate::{Communicator, Config, Error, Result, blocking};

/// Joins the job that this process was started in. Started alone, it is rank 0 of 1.
///
/// ```
/// # #[tokio::main] async fn main() -> allhands::Result<()> {
/// let world = allhands::init().await?;
/// println!("rank {} of {}", world.rank(), world.size());
/// # Ok(()) }
/// ```
///
/// # Errors
/// Those of [`Config::connect`].
pub async fn init() -> Result<Communicator> {
    Config::new().connect().await
}

impl Config {
    /// Finds the other ranks, and returns the communicator of them all once they have agreed on
    /// their settings. The future runs on any executor.
    ///
    /// # Errors
    /// [`InvalidArgument`](Error::InvalidArgument) if a setting is malformed or ranks disagree on
    /// one, and [`Startup`](Error::Startup) if the ranks do not all meet in time.
    pub fn connect(&self) -> impl Future<Output = Result<Communicator>> + Send + use<> {
        let settings = self.resolve();
        async move {
            let settings = settings?;
            let host = settings
                .executor
                .clone()
                .map_or_else(Host::own, |runtime| Ok(Host::borrowed(runtime)))?;
            let copy = settings.clone();
            let joining = host.runtime().spawn(async move { bootstrap::join(&copy).await });
            let Joined { rank, size, network } =
                AbortOnDropHandle::new(joining).await.map_err(Error::startup)??;
            let (placement, fabric): (_, Box<dyn Fabric>) = match network {
                Some(network) => (place(&network), Box::new(network)),
                None => (
                    one_host(size, LinkKind::Local),
                    Box::new(LocalFabric::job(1, LocalLink::LIMITS).remove(0)),
                ),
            };
            let pace = if placement.crowded { Pace::Crowded } else { Pace::Spin };
            establish(
                Engine::start(rank, size, fabric, pace, host, &settings),
                rank,
                placement,
                &settings,
            )
            .await
        }
    }

    /// [`connect`](Self::connect), for code that is not async.
    ///
    /// # Errors
    /// As for `connect`. With an [`executor`](Self::executor), this cannot be called from within it.
    pub fn connect_blocking(&self) -> Result<blocking::Communicator> {
        let executor = self.resolve()?.executor.map(|runtime| runtime.id());
        if tokio::runtime::Handle::try_current().is_ok_and(|current| Some(current.id()) == executor)
        {
            return Err(Error::invalid(
                "`connect_blocking` would stop its own executor: use `connect`",
            ));
        }
        blocking::block_on(self.connect()).map(Into::into)
    }
}

pub(crate) fn one_host(size: usize, link: LinkKind) -> Placement {
    Placement {
        hosts: vec![0; size].into(),
        within_hosts: link,
        between_hosts: link,
        crowded: false,
        segment: Placement::SEGMENT,
    }
}

/// Judges the links by those of each rank to the first of its host, and of those to rank 0.
fn place(network: &Network) -> Placement {
    let hosts = network.hosts();
    let (mut within_hosts, mut between_hosts) = (LinkKind::Shm, LinkKind::Verbs);
    let mut firsts = std::collections::HashMap::new();
    for (rank, host) in hosts.iter().enumerate() {
        match *firsts.entry(host).or_insert(rank) {
            first if first != rank => {
                within_hosts = within_hosts.max(network.link_kind(first, rank))
            }
            0 => {}
            first => between_hosts = between_hosts.max(network.link_kind(0, first)),
        }
    }
    let (crowded, segment) = (network.is_crowded(), Placement::SEGMENT);
    Placement { hosts: hosts.into(), within_hosts, between_hosts, crowded, segment }
}

/// Has the ranks agree over their first links, and opens the world communicator.
pub(crate) async fn establish(
    engine: Engine,
    rank: usize,
    placement: Placement,
    settings: &Settings,
) -> Result<Communicator> {
    let (engine, roster) = (Arc::new(engine), Arc::new(Roster::new(settings)?));
    let team = Team::world(rank, placement.clone());
    let limit = Limit::Each(settings.startup_timeout);
    let founding = Founding { team, context: ContextId::WORLD, roster, engine, limit };
    let channel = founding.channel("terms")?;
    let Terms { roster, crowded } = channel
        .collective(Signature::new(CallKind::Connect), async |ctx| {
            Terms::agree(ctx, settings, &founding.roster).await
        })
        .await?;
    let team = Team::world(rank, Placement { crowded, ..placement });
    let world = Founding { team, roster: Arc::new(roster), ..founding }.open(None).await?;
    Ok(Communicator { limit: Limit::None, ..world })
}
