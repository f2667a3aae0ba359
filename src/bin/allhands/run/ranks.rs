//! Starts the ranks' processes, signals them and reaps them.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};

use allhands_transports::net::Secret;
use anyhow::{Context, Result, ensure};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, Resource, Signal, getpid, getrlimit, kill_process_group};

use super::relay::{Source, Stream};
use super::signals::Signals;
use super::{Args, family};

/// One pipe for each of a rank's two streams.
const DESCRIPTORS_PER_RANK: u64 = 2;
/// The standard streams, the port, and what starting a process needs for a moment.
const SPARE_DESCRIPTORS: u64 = 16;

/// The ranks that are still running. Each leads a process group.
pub(super) struct Ranks {
    running: HashMap<Pid, u32>,
    _port: OwnedFd,
}

impl Ranks {
    /// Starts every rank, and returns the pipes that they write to.
    pub(super) fn start(args: &Args, signals: &Signals) -> Result<(Self, Vec<Source>)> {
        check_descriptor_limit(args.ranks)?;
        let (port, rendezvous) = reserve_port().context("cannot reserve a loopback port")?;
        let mut command = command(args, *signals);
        command
            .env("ALLHANDS_SIZE", args.ranks.to_string())
            .env("ALLHANDS_RENDEZVOUS", rendezvous.to_string())
            .env("ALLHANDS_SECRET", Secret::generate_text().context("cannot make a secret")?);

        let (mut running, mut sources) = (HashMap::new(), Vec::new());
        for rank in 0..args.ranks {
            let tag = if args.tag { format!("[{rank}] ") } else { String::new() };
            let (out, stdout) = Source::open(Stream::Out, &tag)?;
            let (err, stderr) = Source::open(Stream::Err, &tag)?;
            let child = command
                .env("ALLHANDS_RANK", rank.to_string())
                .stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() })
                .stdout(stdout)
                .stderr(stderr)
                .spawn()
                .with_context(|| format!("cannot start {:?} as rank {rank}", args.command[0]))?;
            running.insert(Pid::from_child(&child), rank);
            sources.extend([out, err]);
        }
        Ok((Self { running, _port: port }, sources))
    }

    pub(super) fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Signals each rank together with its children, as a terminal would.
    pub(super) fn signal(&self, signal: Signal) {
        for &group in self.running.keys() {
            // A rank that has left its group is out of reach until the final sweep.
            _ = kill_process_group(group, signal);
        }
    }

    /// Reaps every child that has exited, starting with `first`, and returns the ranks among them.
    pub(super) fn reap(&mut self, first: Option<Pid>) -> Vec<(u32, ExitStatus)> {
        let exits =
            family::reap(first).into_iter().chain(std::iter::from_fn(|| family::reap(None)));
        exits.filter_map(|(pid, status)| Some((self.running.remove(&pid)?, status))).collect()
    }
}

fn command(args: &Args, signals: Signals) -> Command {
    let keeper = getpid();
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).process_group(0);
    // SAFETY: both calls are async-signal-safe.
    unsafe {
        command.pre_exec(move || {
            signals.unblock();
            family::follow(keeper, Signal::KILL)
        });
    }
    command
}

fn check_descriptor_limit(ranks: u32) -> Result<()> {
    let needed = u64::from(ranks) * DESCRIPTORS_PER_RANK + SPARE_DESCRIPTORS;
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    ensure!(
        needed <= limit,
        "{ranks} ranks need {needed} file descriptors, but the limit is {limit}: \
         start fewer ranks, or raise it with `ulimit -n`"
    );
    Ok(())
}

/// Binds a free port without listening. The kernel then hands it to no one else, while rank 0,
/// which also sets `SO_REUSEADDR`, can bind it by number and listen.
fn reserve_port() -> io::Result<(OwnedFd, SocketAddr)> {
    let socket =
        net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    net::sockopt::set_socket_reuseaddr(&socket, true)?;
    net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
    let address = net::getsockname(&socket)?.try_into()?;
    Ok((socket, address))
}
