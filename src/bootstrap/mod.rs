//! How the ranks of a job find each other.
//!
//! `launcher` chooses a [`Bootstrap`], and `join` uses it to agree on a secret and trade addresses.

mod join;
mod launcher;
mod pmi;
mod pmix;
mod rendezvous;
mod slurm;
mod torchrun;

use std::fmt::Display;
use std::io;
use std::sync::Arc;

use allhands_algorithms::Ranks;
use async_trait::async_trait;

pub(crate) use self::join::{Joined, join};
pub use self::launcher::Launcher;
use crate::{Error, Result};

/// The most bytes that one rank gives to one [`Bootstrap::allgather`].
const MAX_PIECE: usize = 64 << 10;

/// A way for the ranks of a job to exchange a little data before they have links.
///
/// Launchers and the rendezvous are built in. Give your own to
/// [`Config::bootstrap`](crate::Config::bootstrap) to start through a store or a service that you
/// already run. The futures run on the engine's runtime, so they must not block, and they are
/// dropped if start-up runs out of time.
#[async_trait]
pub trait Bootstrap: Send {
    /// This process's rank.
    fn rank(&self) -> usize;

    /// How many ranks the job has.
    fn size(&self) -> usize;

    /// Whether only the job's own user can read and write the channel. If so, it carries a fresh
    /// secret for the job. If not, ranks on several hosts need one from their settings.
    fn is_private(&self) -> bool;

    /// Returns every rank's bytes, in rank order. All ranks make the same few calls, each with
    /// usually a few hundred bytes and at most 64 KiB.
    async fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Called after the last `allgather`, to release whatever the exchange held.
    async fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A user's bootstrap, which the clones of a `Config` take turns to use.
pub(crate) type SharedBootstrap = Arc<tokio::sync::Mutex<dyn Bootstrap>>;

/// A process's part in its job.
#[derive(Clone, Copy)]
struct Place {
    rank: usize,
    size: usize,
}

/// A built-in bootstrap, ready for use.
type Channel = Box<dyn Bootstrap>;

fn needs_secret(because: impl Display) -> Error {
    Error::startup(format!(
        "{because}, so the job needs a secret: give every rank the same ALLHANDS_SECRET, as with \
         `export ALLHANDS_SECRET=$(openssl rand -hex 32)` before launching"
    ))
}

/// Shows the first few of any number of ranks.
fn list_ranks(mut ranks: impl Iterator<Item = usize>) -> String {
    const SHOWN: usize = 64;
    let first: Vec<_> = ranks.by_ref().take(SHOWN).collect();
    match ranks.count() {
        0 => Ranks(&first).to_string(),
        more => format!("{} and {more} more", Ranks(&first)),
    }
}

/// Runs a call that may block for ever. Unlike with `spawn_blocking`, no runtime's shutdown waits.
async fn on_thread<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .name("allhands-start".into())
        .spawn(|| drop(sender.send(call())))?;
    receiver.await.map_err(io::Error::other)
}
