//! What a rank tells the others about itself.

use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

use super::addresses::MAX_ADDRESSES;
use super::{context, invalid};
use crate::LinkKind;

/// The links that a [`Network`](super::Network) can open, the best first.
pub(super) const KINDS: [LinkKind; 3] = [LinkKind::Shm, LinkKind::Verbs, LinkKind::Tcp];

/// Where a rank runs and how to reach it. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// The links that the rank allows and is able to use.
    pub(super) transports: Vec<LinkKind>,
    /// Whether it would use RDMA if it could. If it cannot, it tells each peer why as they link.
    pub(super) allows_verbs: bool,
    pub(super) host: Host,
    pub(super) cpus: Cpus,
    /// Names its abstract Unix socket.
    pub(super) socket_id: [u8; 16],
    pub(super) port: u16,
    /// The first is for ranks on the same host.
    pub(super) addresses: Vec<IpAddr>,
}

impl Card {
    pub(super) fn socket_path(&self) -> String {
        format!("\0allhands-{:032x}", u128::from_le_bytes(self.socket_id))
    }

    /// Whether both ranks can use `kind` with each other.
    pub(super) fn shares(&self, other: &Self, kind: LinkKind) -> bool {
        let is_in_reach = kind != LinkKind::Shm || self.host == other.host;
        is_in_reach && self.transports.contains(&kind) && other.transports.contains(&kind)
    }

    pub(super) fn best_link(&self, other: &Self) -> Option<LinkKind> {
        KINDS.into_iter().find(|&kind| self.shares(other, kind))
    }

    /// Whether peers reach this rank through a TCP connection, for any kind of link.
    pub(super) fn needs_port(&self) -> bool {
        self.transports.iter().any(|&kind| kind != LinkKind::Shm)
    }

    /// What is wrong with a card that came from outside, if anything.
    pub(super) fn flaw(&self) -> Option<&'static str> {
        let is_unicast = |ip: &IpAddr| !ip.is_unspecified() && !ip.is_multicast();
        if self.transports.len() > KINDS.len() {
            Some("too many transports")
        } else if self.addresses.len() > MAX_ADDRESSES {
            Some("too many addresses")
        } else if !self.addresses.iter().all(is_unicast) {
            Some("an address that names no host")
        } else if self.needs_port() && (self.port == 0 || self.addresses.is_empty()) {
            Some("no address to dial")
        } else if self.cpus.0.len() > CpuSet::MAX_CPU / 8 {
            Some("too many CPUs")
        } else {
            None
        }
    }
}

/// One network namespace of one running kernel: the reach of loopback and of abstract sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Host {
    /// The kernel's boot id.
    pub(super) machine: [u8; 16],
    pub(super) namespace: u64,
}

impl Host {
    /// The calling thread's.
    pub fn here() -> io::Result<Self> {
        const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
        const NAMESPACE: &str = "/proc/thread-self/ns/net";
        let text = fs::read_to_string(BOOT_ID).map_err(|error| context(BOOT_ID, error))?;
        let machine = u128::from_str_radix(&text.trim().replace('-', ""), 16)
            .map_err(|_| invalid(format!("{BOOT_ID} holds {text:?}, which is not a UUID")))?;
        let namespace = fs::metadata(NAMESPACE).map_err(|error| context(NAMESPACE, error))?.ino();
        Ok(Self { machine: machine.to_le_bytes(), namespace })
    }
}

/// The CPUs that a rank may run on, as a bitmap without its trailing zeros.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cpus(pub(super) Vec<u8>);

impl Cpus {
    /// The calling thread's, or none on a machine with more CPUs than a `CpuSet` holds.
    pub(super) fn here() -> Self {
        let set = sched_getaffinity(None).unwrap_or_default();
        let mut bitmap = Vec::new();
        for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)) {
            bitmap.resize(cpu / 8 + 1, 0);
            bitmap[cpu / 8] |= 1 << (cpu % 8);
        }
        Self(bitmap)
    }

    pub(super) fn count(&self) -> usize {
        self.0.iter().map(|byte| byte.count_ones() as usize).sum()
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(ours, theirs)| ours & theirs != 0)
    }
}
