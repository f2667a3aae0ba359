//! The chain of components, and the algorithm that each call gets from it.

use allhands::component::{Next, Placement, Shape, Stage, Team};
use allhands::config::{Size, parse_bytes};
use allhands::{CallKind, Communicator, Config, LinkKind};
use allhands_transports::MAX_RANKS;
use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;

use super::section;
use crate::names;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// The collectives to show algorithms for [default: all]
    #[arg(long, visible_alias = "ops", value_delimiter = ',', value_parser = names::collective)]
    op: Vec<CallKind>,
    /// The sizes of one rank's block
    #[arg(long, value_delimiter = ',', value_parser = parse_bytes, default_value = "8,64k,16M")]
    bytes: Vec<usize>,
    /// Supposes this many ranks [default: the job's, or 2]
    #[arg(long, value_parser = count())]
    ranks: Option<usize>,
    /// Supposes that the ranks are spread evenly over this many hosts [default: the job's, or 1]
    #[arg(long, value_parser = count())]
    hosts: Option<usize>,
    /// Supposes this link between hosts or, on one host, between ranks [default: the job's, or tcp
    /// between hosts and shm within one]
    #[arg(long, value_parser = names::link)]
    link: Option<LinkKind>,
    /// Supposes that ranks outnumber their cores
    #[arg(long)]
    crowded: bool,
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=MAX_RANKS as u64)
}

impl Args {
    /// The team that the options describe, unless the question is about the job itself.
    fn supposed(&self, job: &Team) -> Result<Option<Team>> {
        let Self { ranks, hosts, link, crowded, .. } = *self;
        if job.size() > 1 && (ranks, hosts, link, crowded) == (None, None, None, false) {
            return Ok(None);
        }
        let hosts = hosts.unwrap_or(host_count(job));
        let ranks = ranks.unwrap_or(job.size().max(hosts).max(2));
        ensure!(hosts <= ranks, "there are {hosts} hosts: expected at most the {ranks} ranks");
        let is_like_job = job.size() > 1 && (hosts > 1) == (host_count(job) > 1);
        let usual = if hosts > 1 { LinkKind::Tcp } else { LinkKind::Shm };
        let link = link.unwrap_or(if is_like_job { job.link() } else { usual });
        let placement = Placement {
            hosts: (0..ranks).map(|rank| (rank * hosts / ranks) as u32).collect(),
            within_hosts: if hosts > 1 { LinkKind::Shm } else { link },
            between_hosts: link,
            crowded,
            segment: Placement::SEGMENT,
        };
        Ok(Some(Team::world(0, placement)))
    }
}

pub(super) fn host_count(team: &Team) -> usize {
    team.hosts().max().map_or(1, |last| last as usize + 1)
}

pub(super) fn report(args: &Args, config: &Config, world: &Communicator) -> Result<String> {
    Ok(match args.supposed(world.team())? {
        Some(team) => explain(args, &team, &config.preview_chain(&team)?),
        None => explain(args, world.team(), world.chain()),
    })
}

fn explain(args: &Args, team: &Team, chain: &[Stage]) -> String {
    let (ranks, link) = (team.size(), team.link());
    let choice = |kind, bytes| {
        let mut shape =
            Shape::new(kind, if kind == CallKind::Barrier { 0 } else { bytes }, ranks, link);
        shape.crowded = team.is_crowded();
        let planned = Next(chain).plan(&shape);
        planned.map_or("none".into(), |(stage, plan, _)| format!("{}: {}", stage.name, plan.name()))
    };
    let row = |head: &str, cell: &dyn Fn(usize) -> String| {
        [head.into()].into_iter().chain(args.bytes.iter().copied().map(cell)).collect()
    };
    let mut rows = vec![row("bytes", &|bytes| Size(bytes).to_string())];
    for kind in names::or_all(&args.op) {
        rows.push(row(kind.name(), &|bytes| choice(kind, bytes)));
    }

    let stages =
        chain.iter().map(|stage| vec![stage.name.into(), format!("priority {}", stage.priority)]);
    let hosts = match host_count(team) {
        1 => "one host".into(),
        hosts => format!("{hosts} hosts"),
    };
    let crowded = if team.is_crowded() { ", crowded" } else { "" };
    let title = format!("Components for {ranks} ranks on {hosts}, over {}{crowded}", link.name());
    section(&title, stages.collect()) + &section("Algorithms", rows)
}
