//! A long run of everything, in which memory and descriptors must stay flat.

use std::time::{Duration, Instant};

use allhands::op::{Or, Sum};
use allhands::{Communicator, Error, Result};
use fastrand::Rng;
use futures::FutureExt;

use crate::support::{Program, transports};
use crate::{checked_sum, setting};

const SIZE: usize = 4;
const SAMPLES: u32 = 10;
/// Room for the allocator's slack.
const GROWTH_KIB: usize = 1536;

/// One piece of work, which every rank draws alike from `random`.
async fn work(world: &Communicator, random: &mut Rng) -> Result<()> {
    let (rank, someone) = (world.rank(), random.usize(..SIZE));
    let count = [1, 100, 3000, 50_000][random.usize(..4)];
    match random.u8(..8) {
        0 => checked_sum(world, count).await?,
        1 => world.alltoall(&vec![0_u8; SIZE * count], &mut vec![0; SIZE * count]).await?,
        2 => drop(world.allgatherv(&vec![0_u8; rank * count]).await?),
        3 => drop(world.iallreduce(vec![1.0_f32; count], Sum)),
        4 => checked_sum(&world.keyed(random.u64(..)), count).await?,
        5 => checked_sum(&world.split(usize::from(rank <= someone), rank).await?, count).await?,
        6 => checked_sum(&world.shrink().await?, count).await?,
        _ if rank == someone => drop(checked_sum(world, count).now_or_never()),
        _ => match checked_sum(world, count).await {
            Err(Error::Cancelled { rank, .. }) => assert_eq!(rank, someone),
            outcome => outcome?,
        },
    }
    Ok(())
}

/// Fills the endpoint's bounded memories of closed orders and failed calls, which would otherwise
/// grow for most of the run and could hide a leak.
async fn warm_up(world: &Communicator) {
    let alone = world.split(world.rank(), 0).await.unwrap();
    (0..250_000).for_each(|key| drop(alone.keyed(key).barrier()));
}

/// This process's resident KiB, apart from what it shares, and its open descriptors.
fn usage() -> [usize; 2] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
    [resident.parse().unwrap(), std::fs::read_dir("/proc/self/fd").unwrap().count()]
}

#[test]
#[ignore = "takes ten minutes"]
fn on_demand_memory_and_descriptors_stay_flat() {
    let period = Duration::from_secs(setting("ALLHANDS_TEST_SECONDS", 600)) / SAMPLES;
    let program = Program::new(async |world| {
        warm_up(&world).await;
        let (mut random, mut calls) = (Rng::with_seed(1), 0);
        for _ in 0..SAMPLES {
            let began = Instant::now();
            while !world.allreduce_one(began.elapsed() > period, Or).await.unwrap() {
                for _ in 0..8 {
                    work(&world, &mut random).await.unwrap();
                }
                calls += 8;
                // The slow rank sets the pace.
                if world.rank() == SIZE - 1 {
                    tokio::time::sleep(Duration::from_millis(40)).await;
                }
            }
            let [resident, descriptors] = usage();
            println!("sample {resident} {descriptors} {calls}");
        }
    });
    let mut jobs = Vec::from_iter(
        transports().into_iter().map(|link| (program.job(SIZE, &link).start(), link)),
    );
    let mut baselines = std::collections::HashMap::new();
    for sample in 1..=SAMPLES {
        for (job, link) in &mut jobs {
            for rank in 0..SIZE {
                let line = job.expect_line(rank, "sample");
                let words: Vec<usize> = line.split(' ').map(|word| word.parse().unwrap()).collect();
                let [resident, descriptors, calls] = words[..] else { panic!("{line}") };
                println!(
                    "{link} {sample} rank {rank}: {resident} KiB, {descriptors} files, {calls} calls"
                );
                let first =
                    *baselines.entry((link.clone(), rank)).or_insert((resident, descriptors));
                assert!(
                    resident <= first.0 + GROWTH_KIB && descriptors <= first.1,
                    "from {first:?}"
                );
            }
        }
    }
    jobs.into_iter().for_each(|(job, _)| drop(job.succeed()));
}
