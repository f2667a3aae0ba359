//! Jobs of 64 processes.

use std::time::Instant;

use crate::support::hosts::Hosts;
use crate::support::{Program, Running};
use crate::{across, connections, sums_and_stays, wait_to_be_told};

/// Prints the time from the first process's start to the last one's first result.
#[test]
#[ignore = "needs root"]
fn eight_hosts_use_shared_memory_within_and_tcp_between() {
    let program = sums_and_stays();
    let hosts = Hosts::new(8);
    let placement: Vec<_> = (0..64).map(|rank| rank / 8).collect();
    let start = Instant::now();
    let mut job = across(&program, &hosts, &placement).start();
    job.expect_from_all("waiting");
    println!("64 ranks on 8 hosts started and reduced in {:.2?}", start.elapsed());

    for host in 0..8 {
        let connections = connections(&hosts, host);
        assert!(!connections.is_empty());
        assert!(connections.iter().all(|[local, remote]| local != remote), "{connections:?}");
    }
    for rank in 0..64 {
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", job.pid(rank))).unwrap();
        assert!(maps.contains("/memfd:"), "rank {rank} shares no memory");
    }
    job.tell_all("end");
    job.succeed();
}

/// Starts an alltoall over TCP in which each rank has run the shell command that `limit` gives it.
fn alltoall_under(limit: impl Fn(usize) -> &'static str) -> Running {
    const BLOCK: usize = 16 << 10;
    let program = Program::plain(|| {
        wait_to_be_told();
        let world = allhands::blocking::init().unwrap();
        let mut incoming = vec![0; 64 * BLOCK];
        world.alltoall(&vec![world.rank() as u8; 64 * BLOCK], &mut incoming).unwrap();
        assert!(incoming.chunks(BLOCK).zip(0..).all(|(block, peer)| block == [peer; BLOCK]));
    });
    let shell =
        |rank| ["sh", "-c", &format!(r#"{}; exec "$@""#, limit(rank)), "sh"].map(String::from);
    let mut job = program.job(64, "tcp").under(|rank| shell(rank).into()).start();
    job.expect_from_all("waiting");
    job.tell_all("go");
    job
}

#[test]
fn a_soft_limit_of_48_files_is_raised() {
    alltoall_under(|_| "ulimit -Sn 48").succeed();
}

#[test]
fn a_hard_limit_of_48_files_is_named_at_the_rendezvous() {
    alltoall_under(|_| "ulimit -n 48").fail_with("limit of 48 open files");
}

/// A rank that runs out may fail before it has told a peer, which then only finds it lost.
#[test]
fn a_hard_limit_of_48_files_is_named_when_links_reach_it() {
    let mut job = alltoall_under(|rank| if rank == 0 { "true" } else { "ulimit -n 48" });
    job.finish();
    assert!(job.report().contains("limit of 48 open files"), "{}", job.report());
}
