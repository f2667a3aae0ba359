//! `srun` with no PMI: the ranks hold a rendezvous on the step's first node.

use std::net::Ipv4Addr;
use std::ops::Range;

use super::launcher::variable;
use super::{Channel, Launcher, Place, rendezvous};
use crate::config::{Address, Settings};
use crate::{Error, Result};

/// Where a step's port lies if Slurm reserved none: below the ports that Linux hands out itself.
const PORTS: Range<u64> = 20_000..30_000;
/// Keeps the early steps of neighbouring jobs on different ports.
const STEPS_PER_JOB: u64 = 101;

pub(super) async fn open(settings: &Settings, place: Place) -> Result<Channel> {
    let number = |name| Launcher::Slurm.require::<u32>(name).map(u64::from);
    let (job, step) = (number("SLURM_JOB_ID")?, number("SLURM_STEP_ID")?);
    let reserved = variable("SLURM_STEP_RESV_PORTS")
        .and_then(|ports| ports.split(['-', ',']).next()?.parse().ok());
    let derived = PORTS.start + (job * STEPS_PER_JOB + step) % (PORTS.end - PORTS.start);
    let port = reserved.unwrap_or(derived as u16);

    let address = if number("SLURM_STEP_NUM_NODES")? == 1 {
        Address::of(Ipv4Addr::LOCALHOST.into(), port)
    } else if place.rank == 0 && number("SLURM_NODEID")? != 0 {
        return Err(Error::startup(
            "task 0 is not on the step's first node; set ALLHANDS_RENDEZVOUS to its host:port, or \
             use `srun --mpi=pmi2`",
        ));
    } else if settings.secret.is_none() {
        return Err(super::needs_secret("plain srun has no private channel between its nodes"));
    } else {
        let nodes: String = Launcher::Slurm.require("SLURM_STEP_NODELIST")?;
        Address { host: first_host(&nodes), port }
    };
    rendezvous::meet(settings, place, address, &format!("slurm {job}.{step} ")).await
}

/// The first name in a list such as `rack[1-2]node[07-09,12],gpu3`.
fn first_host(list: &str) -> String {
    let mut host = String::new();
    let (mut in_brackets, mut past_first_number) = (false, false);
    for c in list.chars() {
        match c {
            '[' | ']' => (in_brackets, past_first_number) = (c == '[', false),
            ',' | '-' if in_brackets => past_first_number = true,
            ',' => break,
            _ if past_first_number => {}
            _ => host.push(c),
        }
    }
    host
}

#[cfg(test)]
mod tests {
    use super::first_host;

    #[test]
    fn the_first_host_of_a_compressed_list() {
        for (list, first) in [
            ("solo", "solo"),
            ("gpu-a,gpu-b", "gpu-a"),
            ("node[007-012,020],gpu3", "node007"),
            ("n[3,5]", "n3"),
            ("rack[1-2]-node[07-09].ib", "rack1-node07.ib"),
        ] {
            assert_eq!(first_host(list), first);
        }
    }
}
