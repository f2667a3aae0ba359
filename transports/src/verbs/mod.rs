//! The link over RDMA: reliable connected queue pairs, and writes into rings in registered memory.
//!
//! `docs/rdma.md` describes how it works and how to set it up.

mod choice;
mod connect;
mod counters;
mod envelope;
mod incoming;
mod link;
mod outgoing;
mod pool;
mod raw;
mod regions;
mod ring;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;

pub use self::choice::{Choice, Gid, GidKind, Port};
pub(crate) use self::connect::connect;
pub use self::counters::Counter;
use self::pool::Pool;
use self::raw::Domain;
use crate::net::VerbsSettings;

/// This host's RDMA ports, and what a rank would make of them. It prints as a report for people.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The ports of every device that could be opened.
    pub ports: Vec<Port>,
    /// Each other device, with what is wrong with it.
    pub unusable: Vec<String>,
    /// What a rank would send from, or why it would not use RDMA and what to do about that.
    pub choice: Result<Choice, String>,
}

impl Survey {
    /// Asks the devices, and registers nothing.
    pub fn take(settings: &VerbsSettings) -> Self {
        let (ports, errors) = raw::ports();
        let unusable: Vec<_> = errors.iter().map(ToString::to_string).collect();
        let choice = choice::choose(&ports, settings)
            .map_err(|reason| [&[reason], &unusable[..]].concat().join("; "))
            .and_then(|choice| {
                pool::allowance(1).map(|_| choice).map_err(|error| error.to_string())
            });
        Self { ports, unusable, choice }
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for port in &self.ports {
            let state = if port.is_active { "active" } else { "not active" };
            writeln!(f, "{port}: {state}, MTU {}", port.mtu)?;
            port.gids.iter().try_for_each(|gid| writeln!(f, "  {gid}"))?;
        }
        self.unusable.iter().try_for_each(|device| writeln!(f, "{device}"))?;
        match &self.choice {
            Ok(choice) => write!(f, "chosen: {choice}"),
            Err(reason) => write!(f, "not used, because {reason}"),
        }
    }
}

/// One rank's hold on its RDMA port.
pub(crate) struct Adapter {
    choice: Choice,
    traffic_class: u8,
    peers: usize,
    /// Registered for the first link, since a job on one host may never need it.
    pool: Mutex<Option<Arc<Pool>>>,
}

impl Adapter {
    /// The adapter for links to at most `peers` ranks, or why there is none.
    pub(crate) fn new(settings: &VerbsSettings, peers: usize) -> Result<Self, String> {
        let choice = Survey::take(settings).choice?;
        tracing::debug!(%choice, "chose an RDMA port");
        let traffic_class = settings.traffic_class.unwrap_or(0);
        Ok(Self { choice, traffic_class, peers, pool: Mutex::default() })
    }

    fn pool(&self) -> io::Result<Arc<Pool>> {
        let mut pool = self.pool.lock();
        if let Some(pool) = &*pool {
            return Ok(pool.clone());
        }
        let domain = Domain::open(&self.choice.port.device)?;
        Ok(pool.insert(Pool::new(domain, pool::allowance(self.peers)?, self.peers)?).clone())
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter").field("choice", &self.choice).finish_non_exhaustive()
    }
}
