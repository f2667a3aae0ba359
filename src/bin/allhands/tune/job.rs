//! Tuning the job that this process is a rank of.

use std::time::{Duration, Instant};

use allhands::Communicator;
use allhands::op::Or;
use anyhow::{Result, ensure};

use super::survey::Survey;
use super::trial::Trial;
use super::{Args, progress};
use crate::bench::{Effort, Interface, measure};

/// The longest buffer that a rank measures with.
const ROOM: usize = 64 << 20;
/// A time is the best of many short rounds, since machines have slow spells.
const ROUNDS: usize = 5;
const EFFORT: Effort = Effort { samples: 3, sample_time: Duration::from_millis(4) };

/// The rules, on rank 0.
pub(super) fn tune(args: &Args) -> Result<Option<String>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let trial = Trial::new();
        let world = trial.config().connect().await?;
        ensure!(
            world.size() > 1,
            "there is one rank: expected a job, as from `allhands run -n 4 allhands tune`"
        );
        let teams = teams(&world).await?;
        let mut rules = String::new();
        for team in &teams {
            if team.size() > 1 {
                let time = args.time / teams.len() as u32;
                rules += &tune_team(args, team, &trial, time, world.rank() == 0).await?;
            }
            world.barrier().await?;
        }
        drop(teams);
        let rules = (world.rank() == 0).then_some(rules);
        world.close().await?;
        Ok(rules)
    })
}

/// The world and, where `hier` would divide its calls, this rank's teams within and across hosts.
async fn teams(world: &Communicator) -> Result<Vec<Communicator>> {
    let hosts: Vec<_> = world.team().hosts().collect();
    let (rank, host_count) = (world.rank(), hosts.iter().max().map_or(1, |last| last + 1));
    let mut teams = vec![world.clone()];
    if (2..hosts.len()).contains(&(host_count as usize)) {
        let within = world.split(hosts[rank] as usize, 0).await?;
        teams.push(world.split(within.rank(), 0).await?);
        teams.push(within);
    }
    Ok(teams)
}

async fn tune_team(
    args: &Args,
    ranks: &Communicator,
    trial: &Trial,
    time: Duration,
    is_heard: bool,
) -> Result<String> {
    let (team, start) = (ranks.team(), Instant::now());
    let about = format!("{} ranks over {}", team.size(), team.link().name());
    let mut survey = Survey::new(args, team, ROOM);
    let mut remark = String::new();
    'rounds: for round in 1..=ROUNDS {
        if is_heard {
            progress(format_args!("{about}: round {round} of {ROUNDS}"));
        }
        for point in &mut survey.points {
            if ranks.allreduce_one(start.elapsed() > time, Or).await? {
                remark = format!(" Time ran out in round {round}.");
                break 'rounds;
            }
            let time = async |workload, bytes| {
                measure(ranks, workload, Interface::Async, bytes, EFFORT).await
            };
            point.measure(trial, time).await?;
        }
    }
    let rules = survey.rules(|rule| {
        rule.ranks = team.size()..=team.size();
        (rule.links, rule.crowded) = (vec![team.link()], Some(team.is_crowded()));
    });
    Ok(format!("\n# Measured on {about}.{remark}\n{rules}"))
}
