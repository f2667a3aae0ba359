//! A sharded search service. Any shard takes a request, and answers with the best documents and a
//! histogram of scores over all the shards that are alive.
//!
//! - `allhands run -n 3 service` puts each shard under a load of its own, and checks the answers.
//! - `allhands run -n 3 --keep-going service --kill-one` also kills a shard under that load.
//! - `allhands run -n 3 --keep-going service --serve` prints each shard's address, and serves.

mod index;
mod load;
mod shard;

use std::net::{Ipv4Addr, SocketAddr};

use allhands::{Communicator, Config};
use anyhow::{Context, Result};
use clap::Parser;
use rustix::process::{Signal, getpid, kill_process};
use tokio::net::TcpListener;
use tokio::runtime::Handle;

const ROUNDS: usize = 3;

#[derive(Parser)]
struct Args {
    /// Serve until killed, with no load
    #[arg(long, conflicts_with = "kill_one")]
    serve: bool,
    /// Kill shard 0 while the others are answering
    #[arg(long)]
    kill_one: bool,
    /// How many requests each shard gets in each round of load
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    requests: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let world = Config::new().executor(Handle::current()).connect().await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    println!("shard {}: http://{address}/search?query=1", world.rank());

    let server = tokio::spawn(shard::serve(world.dup().await?, listener));
    if args.serve {
        return Ok(server.await??);
    }
    tokio::select! {
        stopped = server => Ok(stopped??),
        drilled = drill(world, address, &args) => drilled,
    }
}

/// Loads this rank's shard, and returns once all shards that are alive have passed.
async fn drill(world: Communicator, address: SocketAddr, args: &Args) -> Result<()> {
    let (shard, size) = (world.rank(), world.size());
    for _ in 0..ROUNDS {
        let report = load::apply(address, args.requests, size).await?;
        println!("shard {shard}: {report}, {} resident", resident_memory()?);
        world.barrier().await?;
    }
    if !args.kill_one {
        return Ok(());
    }
    if shard == 0 {
        load::apply(address, args.requests / 4, size).await?;
        kill_process(getpid(), Signal::KILL)?;
    }
    while load::apply(address, args.requests, size - 1).await?.shards == size {}
    let report = load::apply(address, args.requests, size - 1).await?;
    println!("shard {shard}, after the loss: {report}");
    Ok(world.agree(true).await.map(drop)?)
}

fn resident_memory() -> Result<String> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    Ok(size.context("/proc/self/status has no VmRSS")?.trim().into())
}
