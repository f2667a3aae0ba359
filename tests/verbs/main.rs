//! Jobs over RDMA. `.ci/verbs` runs these on Soft-RoCE, one at a time.
#![cfg(feature = "verbs")]

mod buffers;
mod failures;
mod fallback;
mod info;
mod ports;
#[path = "../support/mod.rs"]
mod support;
mod traffic;

use allhands::op::Sum;
use allhands::{Communicator, Config};
use allhands_transports::verbs::Counter;

/// The device that `tests/softroce` makes, and its MTU.
const DEVICE: &str = "rxe0";
const MTU: usize = 1024;

/// One of the counters that the kernel keeps for a device.
fn device_counter(device: &str, name: &str) -> usize {
    let path = format!("/sys/class/infiniband/{device}/ports/1/hw_counters/{name}");
    std::fs::read_to_string(&path).expect(&path).trim().parse().unwrap()
}

/// How many packets `device` receives during `work`.
fn packets_during(device: &str, work: impl FnOnce()) -> usize {
    let before = device_counter(device, "rcvd_pkts");
    work();
    device_counter(device, "rcvd_pkts") - before
}

/// Sums `bytes` of integers over all ranks, and checks every one.
async fn checked_allreduce(world: &Communicator, bytes: usize) {
    let (rank, size) = (world.rank() as u64, world.size() as u64);
    let mut data: Vec<u64> = (0..bytes as u64 / 8).map(|at| at + rank).collect();
    world.allreduce(&mut data, Sum).await.unwrap();
    assert!((0..).zip(data).all(|(at, sum)| sum == size * at + size * (size - 1) / 2));
}

/// Whether this process has sent anything over RDMA.
fn has_used_rdma() -> bool {
    Counter::Writes.read() > 0
}

/// This process's rank, before it has joined its job.
fn own_rank() -> usize {
    std::env::var("ALLHANDS_RANK").unwrap().parse().unwrap()
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Joins the job, runs an allreduce of `bytes`, and prints what carried it or why nothing did.
fn report_allreduce(config: Config, bytes: usize) {
    let outcome = block_on(async {
        let world = config.connect().await?;
        world.barrier().await?;
        checked_allreduce(&world, bytes).await;
        world.close().await
    });
    match outcome {
        Ok(()) => println!("outcome: {}", if has_used_rdma() { "RDMA" } else { "no RDMA" }),
        Err(error) => println!("outcome: {error}"),
    }
}

/// What each rank printed in [`report_allreduce`], and its warnings.
fn reports(job: support::Launch) -> Vec<(String, Vec<String>)> {
    let read = |ending: support::Ending| {
        let marked = |marker| -> Vec<_> {
            ending
                .output
                .lines()
                .filter_map(|line| Some(line.split_once(marker)?.1.into()))
                .collect()
        };
        (marked("outcome: ").concat(), marked("warning: "))
    };
    job.start().succeed().into_iter().map(read).collect()
}

/// Asserts that every rank did without RDMA, and gave `reason` in its one warning.
fn assert_fell_back(job: support::Launch, reason: &str) {
    for (outcome, warnings) in reports(job) {
        assert_eq!((&*outcome, warnings.len()), ("no RDMA", 1), "{warnings:?}");
        assert!(warnings[0].contains("uses TCP") && warnings[0].contains(reason), "{warnings:?}");
    }
}

/// Asserts that every rank's outcome has all of `words`, and that none warned.
fn assert_outcomes(job: support::Launch, words: &[&str]) {
    for (outcome, warnings) in reports(job) {
        assert!(words.iter().all(|word| outcome.contains(word)), "{outcome}");
        assert_eq!(warnings, [""; 0]);
    }
}

/// Asserts that every rank used RDMA.
fn assert_used_rdma(job: support::Launch) {
    reports(job).into_iter().for_each(|report| assert_eq!(report, ("RDMA".into(), Vec::new())));
}
