//! Jobs on awkward machines and networks, most of them made of namespaces.

mod addresses;
mod confinement;
mod scale;
#[path = "../support/mod.rs"]
mod support;
mod waiting;

use allhands::Communicator;
use allhands::op::Sum;
use support::hosts::Hosts;
use support::{Launch, Program};

/// Checks an allreduce.
async fn sum(world: Communicator) {
    let (rank, size) = (world.rank() as u32, world.size() as u32);
    let mut data: Vec<u32> = (0..1000).map(|at| at + rank).collect();
    world.allreduce(&mut data, Sum).await.unwrap();
    assert!(data.into_iter().eq((0..1000).map(|at| at * size + size * (size - 1) / 2)));
}

/// A job that meets at `host0`, with each rank on the host that `placement` gives.
fn across(program: &Program, hosts: &Hosts, placement: &[usize]) -> Launch {
    let job = program.job(placement.len(), "").env("ALLHANDS_RENDEZVOUS", "host0:29500");
    job.under(|rank| hosts.prefix(placement[rank]))
}

/// Holds a rank until the test writes it a line.
fn wait_to_be_told() {
    println!("waiting");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

/// The local and remote IP address of each TCP connection on a host.
fn connections(hosts: &Hosts, host: usize) -> Vec<[String; 2]> {
    let ip = |address: &str| {
        address.parse::<std::net::SocketAddr>().unwrap().ip().to_canonical().to_string()
    };
    let ends = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        [ip(fields[2]), ip(fields[3])]
    };
    hosts.shell(host, "ss -Htn state established").lines().map(ends).collect()
}

/// Sums, and then keeps its links open until it is told to end.
fn sums_and_stays() -> Program {
    Program::new(async |world| {
        sum(world.clone()).await;
        wait_to_be_told();
    })
}
