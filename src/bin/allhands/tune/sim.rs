//! Tuning a job that exists only on the simulator.

use std::collections::HashMap;
use std::time::Duration;

use allhands::config::parse_bytes;
use allhands::testing::{Job, Model, Path, Sim};
use allhands::{Communicator, LinkKind};
use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use futures::future::try_join_all;
use tokio::time::Instant;

use super::progress;
use super::survey::Survey;
use super::trial::Trial;
use crate::bench::{self, Workload};
use crate::names;

/// Tokio's timers tick in milliseconds, so simulated time is stretched until a tick is 100 ns.
const STRETCH: u32 = 10_000;
/// The longest buffers of all ranks together.
const ROOM: usize = 512 << 20;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Simulation")]
pub(super) struct Args {
    /// Measures a simulated network within this process, in place of a job
    #[arg(long)]
    pub(super) sim: bool,
    /// How many ranks
    #[arg(long, requires = "sim", value_parser = count(), default_value_t = 16)]
    ranks: usize,
    /// How many hosts they are spread over [default: one for each]
    #[arg(long, requires = "sim", value_parser = count())]
    hosts: Option<usize>,
    /// How long a message travels between hosts or, on one host, between ranks
    #[arg(long, requires = "sim", value_parser = brief_time, default_value = "3us")]
    latency: Duration,
    /// The bytes a second on that path
    #[arg(long, requires = "sim", value_parser = parse_bytes, default_value = "10G")]
    bandwidth: usize,
    /// How long a rank takes to send or receive one message
    #[arg(long, requires = "sim", value_parser = brief_time, default_value = "300ns")]
    overhead: Duration,
    /// The link that the rules are for [default: any]
    #[arg(long, requires = "sim", value_delimiter = ',', value_parser = names::link)]
    link: Vec<LinkKind>,
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=4096)
}

fn brief_time(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(time <= Duration::from_secs(1), "expected at most 1s");
    Ok(time)
}

impl Args {
    fn model(&self, hosts: usize) -> Result<Model> {
        ensure!(
            self.bandwidth >= 1 << 20,
            "the bandwidth is {}: expected at least 1M",
            self.bandwidth
        );
        let stretched = |latency: Duration, bandwidth: u64| Path {
            latency: latency * STRETCH,
            bandwidth: bandwidth / u64::from(STRETCH),
        };
        let between_hosts = stretched(self.latency, self.bandwidth as u64);
        let memory = stretched(Duration::from_nanos(200), 20 << 30);
        let within_hosts = if hosts == 1 { between_hosts } else { memory };
        Ok(Model { within_hosts, between_hosts, ..Model::default() })
    }
}

pub(super) fn tune(args: &super::Args) -> Result<String> {
    let Args { ranks, hosts, overhead, ref link, .. } = args.sim;
    let hosts = hosts.unwrap_or(ranks);
    ensure!(hosts <= ranks, "there are {hosts} hosts: expected at most the {ranks} ranks");
    let (model, trial, start) = (args.sim.model(hosts)?, Trial::new(), std::time::Instant::now());
    let config = trial.config().stall_warning(Duration::MAX).timeout(Duration::MAX);
    let job = Job::new(ranks).config(config.startup_timeout(Duration::MAX));
    let job = job.hosts(|rank| (rank * hosts / ranks) as u32);

    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build()?;
    runtime.block_on(async {
        let cluster =
            Cluster { ranks: job.sim(&Sim::new(model)).connect().await?, model, overhead };
        let mut survey = Survey::new(args, cluster.ranks[0].team(), ROOM / ranks.max(8));
        let mut remark = "";
        progress(format_args!("simulating {} calls on {ranks} ranks", survey.points.len()));
        for point in &mut survey.points {
            if start.elapsed() > args.time {
                remark = " Time ran out.";
                break;
            }
            point
                .measure(&trial, async |workload, bytes| cluster.time(workload, bytes).await)
                .await?;
        }
        let rules = survey.rules(|rule| (rule.ranks, rule.links) = (ranks..=ranks, link.clone()));
        Ok(format!("\n# Simulated on {ranks} ranks.{remark}\n{rules}"))
    })
}

struct Cluster {
    ranks: Vec<Communicator>,
    model: Model,
    overhead: Duration,
}

/// What takes turns, apart from the sending of bytes, which the simulator queues for itself.
#[derive(PartialEq, Eq, Hash)]
enum Resource {
    Core(usize),
    IntoRank(usize),
    IntoHost(u32),
}

impl Cluster {
    /// The seconds from when all ranks start one call until all have ended it. The call cannot be
    /// faster than its busiest receiver, and its busiest core adds to it.
    async fn time(&self, workload: Workload, bytes: usize) -> Result<f64> {
        let (before, start) = (self.work(), Instant::now());
        try_join_all(self.ranks.iter().map(|rank| bench::once(rank, workload, bytes))).await?;
        let (mut wire, mut core) = ((start.elapsed() / STRETCH).as_secs_f64(), 0.0_f64);
        for (resource, total) in self.work() {
            let busiest = if matches!(resource, Resource::Core(_)) { &mut core } else { &mut wire };
            *busiest = busiest.max(total - before.get(&resource).unwrap_or(&0.0));
        }
        Ok(wire + core)
    }

    /// The seconds that each resource has spent on all messages so far.
    fn work(&self) -> HashMap<Resource, f64> {
        let hosts: Vec<_> = self.ranks[0].team().hosts().collect();
        let mut work = HashMap::new();
        for (rank, communicator) in self.ranks.iter().enumerate() {
            for peer in communicator.stats().peers {
                let (inlet, path) = match hosts[peer.rank] {
                    host if host == hosts[rank] => {
                        (Resource::IntoRank(peer.rank), self.model.within_hosts)
                    }
                    host => (Resource::IntoHost(host), self.model.between_hosts),
                };
                *work.entry(inlet).or_default() +=
                    peer.sent as f64 / path.bandwidth as f64 / f64::from(STRETCH);
                for end in [rank, peer.rank] {
                    *work.entry(Resource::Core(end)).or_default() +=
                        peer.messages as f64 * self.overhead.as_secs_f64();
                }
            }
        }
        work
    }
}
