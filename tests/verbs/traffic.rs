//! What passes through the device, and what is left behind.

use std::process::Command;

use super::support::Program;
use super::*;

#[test]
#[ignore = "needs Soft-RoCE"]
fn the_data_of_an_allreduce_goes_through_the_device() {
    const BYTES: usize = 1 << 20;
    let program = Program::new(async |world| checked_allreduce(&world, BYTES).await);
    for size in 2..=5 {
        let packets = packets_during(DEVICE, || drop(program.job(size, "verbs").start().succeed()));
        assert!(packets >= 2 * (size - 1) * BYTES / MTU, "{packets} packets for {size} ranks");
    }
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_small_allreduce_is_one_work_request_per_rank() {
    const CALLS: u64 = 1000;
    let program = Program::new(async |world| {
        world.barrier().await.unwrap();
        let before = Counter::Writes.read();
        for _ in 0..CALLS {
            checked_allreduce(&world, 8).await;
        }
        // A rank that waits long for its peer asks why, and the peer may answer.
        let writes = Counter::Writes.read() - before;
        assert!((CALLS..CALLS + CALLS / 50).contains(&writes), "{writes} work requests");
    });
    let packets = packets_during(DEVICE, || drop(program.job(2, "verbs").start().succeed()));
    // Each write is one packet and one acknowledgement.
    assert_eq!((packets as f64 / CALLS as f64).round(), 4.0);
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn rdma_is_preferred_to_tcp_but_not_to_shared_memory() {
    let program = Program::plain(|| report_allreduce(Config::new(), 8));
    assert_used_rdma(program.job(3, "tcp,verbs"));
    assert_outcomes(program.job(3, ""), &["no RDMA"]);
}

/// This process's descriptors, mappings and pinned pages, and the host's RDMA objects.
fn holdings() -> (usize, usize, String, String) {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let is_ours = |line: &&str| {
        line.contains("allhands") && line.contains("memfd") || line.contains("infiniband")
    };
    let status = read("/proc/self/status");
    let pinned = status.lines().find(|line| line.starts_with("VmPin")).unwrap();
    let objects = Command::new("rdma").args(["resource", "show"]).output().unwrap().stdout;
    (
        std::fs::read_dir("/proc/self/fd").unwrap().count(),
        read("/proc/self/maps").lines().filter(is_ours).count(),
        pinned.into(),
        String::from_utf8(objects).unwrap(),
    )
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn two_hundred_jobs_leave_nothing_behind() {
    let rounds = async |count: usize| {
        for _ in 0..count {
            let port = tokio::net::TcpSocket::new_v4().unwrap();
            port.set_reuseaddr(true).unwrap();
            port.bind((std::net::Ipv4Addr::LOCALHOST, 0).into()).unwrap();
            let rank = async |rank| {
                let config = Config::new().rank(rank).size(2).transports("verbs");
                let world = config.rendezvous(port.local_addr().unwrap()).connect().await.unwrap();
                checked_allreduce(&world, 4096).await;
                world.close().await.unwrap();
            };
            let job = async { tokio::join!(rank(0), rank(1)) };
            tokio::time::timeout(support::DEADLINE, job).await.unwrap();
        }
    };
    block_on(rounds(1));
    let before = holdings();
    assert!(before.3.contains(" qp "), "{before:?}");
    assert!(packets_during(DEVICE, || block_on(rounds(200))) >= 200 * 2 * 4096 / MTU);
    assert_eq!(holdings(), before);
}
