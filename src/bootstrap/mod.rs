//! How the ranks of a job find each other.

mod launcher;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::launcher::Launcher;
use crate::Result;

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

    /// Returns every rank's bytes, in rank order. All ranks make the same few calls, each with at
    /// most a few KiB.
    async fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Called after the last `allgather`, to release whatever the exchange held.
    async fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A user's bootstrap, which the clones of a `Config` take turns to use.
pub(crate) type SharedBootstrap = Arc<tokio::sync::Mutex<dyn Bootstrap>>;
