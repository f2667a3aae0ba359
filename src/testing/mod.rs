//! Whole jobs within one process, for tests.
//!
//! ```
//! use allhands::op::Sum;
//!
//! # #[tokio::main] async fn main() {
//! let sums = allhands::testing::run(4, |world| async move { world.allreduce_one(1, Sum).await }).await;
//! assert!(sums.into_iter().all(|sum| sum.unwrap() == 4));
//! # }
//! ```

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};

use allhands_algorithms::Placement;
use allhands_transports::local::{LocalFabric, LocalLink};
pub use allhands_transports::sim::{Model, Path, Sim};
use allhands_transports::{Limits, LinkKind};
use futures::future::try_join_all;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::connect::establish;
use crate::engine::{Engine, Host};
use crate::ladder::Pace;
use crate::{Communicator, Config, Result, blocking};

/// Runs `body` as each of `size` ranks, each a task of the caller's runtime, and returns their
/// results in rank order.
///
/// # Panics
/// At once, with its message, if a rank panics.
pub async fn run<T, F>(size: usize, body: impl FnMut(Communicator) -> F) -> Vec<T>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    Job::new(size).run(body).await
}

/// Runs `body` as each of `size` ranks, each on a thread of its own, and returns their results in
/// rank order.
///
/// # Panics
/// With its message, if a rank panics. The other ranks' calls fail at once, so that they end.
pub fn run_blocking<T: Send>(
    size: usize,
    body: impl Fn(blocking::Communicator) -> T + Sync,
) -> Vec<T> {
    Job::new(size).run_blocking(body)
}

/// Makes this rank vanish, as if its process had been killed. Its own calls fail from then on.
pub fn kill(world: &Communicator) {
    world.engine().kill();
}

/// What a rank holds for its peers, for finding leaks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holdings {
    /// The bytes that wait for a call to take them. It is zero once all ranks have ended all calls.
    pub set_aside: usize,
    /// By world rank, the credit spent there less the credit owed to it. Once nothing is on its way
    /// or set aside, the balances that two ranks have for each other add up to zero.
    pub credit: Vec<isize>,
}

/// What the rank of `world` holds now, over all of its communicators.
pub fn holdings(world: &Communicator) -> Holdings {
    let endpoint = world.engine().shared.lock();
    let credit = (0..endpoint.size()).map(|peer| endpoint.credit_balance(peer)).collect();
    Holdings { set_aside: endpoint.set_aside(), credit }
}

/// A job with other than the default settings.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    size: usize,
    config: Config,
    limits: Limits,
    segment: usize,
    hosts: Option<Arc<[u32]>>,
    sim: Option<Sim>,
}

impl Job {
    /// A job of `size` ranks on `local` links.
    pub fn new(size: usize) -> Self {
        let (limits, segment) = (LocalLink::LIMITS, Placement::SEGMENT);
        Self { size, config: Config::new(), limits, segment, hosts: None, sim: None }
    }

    /// Takes settings from `config`, apart from those that say how ranks find each other.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Places each rank on the host whose number `host_of` gives. Otherwise all share one.
    pub fn hosts(self, host_of: impl FnMut(usize) -> u32) -> Self {
        // A job that is too large is refused when it connects.
        let ranks = 0..self.size.min(allhands_transports::MAX_RANKS);
        Self { hosts: Some(ranks.map(host_of).collect()), ..self }
    }

    /// Links the ranks through a simulated network, on which the test can cause faults.
    ///
    /// ```
    /// use allhands::Error;
    /// use allhands::testing::{Job, Model, Sim};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let sim = Sim::new(Model::default());
    /// let ranks = Job::new(2).hosts(|rank| rank as u32).sim(&sim).connect().await.unwrap();
    /// sim.crash(1);
    /// assert!(matches!(ranks[0].barrier().await, Err(Error::PeerLost { rank: 1, .. })));
    /// # }
    /// ```
    pub fn sim(self, sim: &Sim) -> Self {
        Self { sim: Some(sim.clone()), ..self }
    }

    /// Cuts messages into chunks of about `bytes`, and pipelines into segments of two chunks, so that
    /// small buffers take the paths of large ones.
    pub fn chunk(self, bytes: usize) -> Self {
        let chunk = bytes
            .clamp(1, allhands_transports::Header::MAX_PAYLOAD)
            .next_multiple_of(Limits::GRAIN);
        Self { limits: Limits { chunk, window: 4 * chunk }, segment: 2 * chunk, ..self }
    }

    /// Connects the ranks on the caller's runtime, and returns their communicators in rank order.
    ///
    /// # Errors
    /// Those of [`Config::connect`].
    pub async fn connect(&self) -> Result<Vec<Communicator>> {
        self.connect_on(Pace::Park, || Ok(Host::borrowed(Handle::current()))).await
    }

    async fn connect_on(
        &self,
        pace: Pace,
        host: impl Fn() -> Result<Host>,
    ) -> Result<Vec<Communicator>> {
        crate::config::check_place(0, self.size)?;
        let settings = Arc::new(self.config.resolve()?);
        let hosts = self.hosts.clone().unwrap_or_else(|| vec![0; self.size].into());
        let (link, fabrics) = match &self.sim {
            Some(sim) => (LinkKind::Sim, sim.fabrics(hosts.clone(), self.limits)),
            None => (LinkKind::Local, LocalFabric::job(self.size, self.limits)),
        };
        let (crowded, segment) = (pace == Pace::Crowded, self.segment);
        let placement =
            Placement { hosts, within_hosts: link, between_hosts: link, crowded, segment };
        let mut ranks = Vec::new();
        for (rank, fabric) in fabrics.into_iter().enumerate() {
            let engine = Engine::start(rank, self.size, Box::new(fabric), pace, host()?, &settings);
            let (runtime, placement, settings) =
                (engine.runtime().clone(), placement.clone(), settings.clone());
            let joining =
                runtime.spawn(async move { establish(engine, rank, placement, &settings).await });
            ranks.push(async { joining.await.map_err(crate::Error::startup)? });
        }
        try_join_all(ranks).await
    }

    /// As [`run`].
    pub async fn run<T, F>(&self, mut body: impl FnMut(Communicator) -> F) -> Vec<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        for world in self.connect().await.unwrap_or_else(|error| panic!("{error}")) {
            let (rank, stay, work) = (world.rank(), world.clone(), body(world));
            // A rank that panics stays in the job, so that its own panic is the first.
            tasks.spawn(async move {
                let output = futures::FutureExt::catch_unwind(AssertUnwindSafe(work)).await;
                let stay = output.is_err().then_some(stay);
                (rank, output, stay)
            });
        }
        let mut outputs = Vec::new();
        while let Some(joined) = tasks.join_next().await {
            let (rank, output, _stay) = joined.expect("a rank's task catches its panic");
            outputs.push((rank, output.unwrap_or_else(|panic| resume_unwind(panic))));
        }
        in_rank_order(outputs)
    }

    /// As [`run_blocking`].
    pub fn run_blocking<T: Send>(
        &self,
        body: impl Fn(blocking::Communicator) -> T + Sync,
    ) -> Vec<T> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let pace = if self.size > cores { Pace::Crowded } else { Pace::Spin };
        let worlds = blocking::block_on(self.connect_on(pace, Host::own))
            .unwrap_or_else(|error| panic!("{error}"));
        let engines: Vec<_> = worlds.iter().map(|world| Arc::downgrade(world.engine())).collect();
        let (results, finished) = mpsc::channel();
        std::thread::scope(|scope| {
            for world in worlds {
                let (body, results) = (&body, results.clone());
                scope.spawn(move || {
                    results.send((
                        world.rank(),
                        catch_unwind(AssertUnwindSafe(|| body(world.blocking()))),
                    ))
                });
            }
            let outputs = finished.iter().take(self.size).map(|(rank, output)| {
                let output = output.unwrap_or_else(|panic| {
                    engines
                        .iter()
                        .filter_map(|engine| engine.upgrade())
                        .for_each(|engine| engine.kill());
                    resume_unwind(panic)
                });
                (rank, output)
            });
            in_rank_order(outputs.collect())
        })
    }
}

fn in_rank_order<T>(mut outputs: Vec<(usize, T)>) -> Vec<T> {
    outputs.sort_by_key(|&(rank, _)| rank);
    outputs.into_iter().map(|(_, output)| output).collect()
}
