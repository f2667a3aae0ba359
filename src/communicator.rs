//! The handle through which a rank makes its calls.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use allhands_algorithms::{Chain, Context, Signature, Team};
use allhands_transports::{ContextId, Reused, Scope};
use futures::TryFutureExt;

use crate::call::Begun;
use crate::component::Roster;
use crate::engine::Engine;
use crate::groups::Subgroups;
use crate::request::InFlight;
use crate::{Error, Result};

/// A group of ranks, and one order of calls among them.
///
/// Every rank must make the same calls in the same order. A call takes its place when its method is
/// called, not when its future is first polled. Clones share the order. A rank leaves the job when
/// its last communicator and its last call are gone.
#[derive(Clone)]
pub struct Communicator {
    pub(crate) scope: Scope<Seat>,
    pub(crate) limit: Limit,
}

/// What a communicator shares with those made from it by `spawn` and `keyed`.
pub(crate) struct Home {
    pub(crate) team: Team,
    pub(crate) chain: Chain,
    pub(crate) roster: Arc<Roster>,
    pub(crate) engine: Arc<Engine>,
}

/// What lives as long as one order of calls.
pub(crate) struct Seat {
    pub(crate) home: Arc<Home>,
    pub(crate) requests: InFlight,
    pub(crate) subgroups: Subgroups,
    /// Why no call can be made, if the order was asked for by a key that was not new.
    pub(crate) refusal: Option<Reused>,
}

impl Seat {
    pub(crate) fn new(home: Arc<Home>) -> Self {
        Self { home, requests: InFlight::default(), subgroups: Subgroups::default(), refusal: None }
    }
}

/// When a handle's calls give up, beyond the job's timeout on stalls.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Limit {
    #[default]
    None,
    Each(Duration),
    At(Instant),
}

impl Communicator {
    /// Opens the order named `context` among `home`'s team.
    pub(crate) fn open(home: Arc<Home>, context: ContextId, limit: Limit) -> Result<Self, Reused> {
        let (shared, group) = (home.engine.shared.clone(), home.team.members().clone());
        let scope = Scope::open(shared, context, group, Seat::new(home))?;
        Ok(Self { scope, limit })
    }

    /// As [`open`](Self::open), for a context that is derived afresh from a call.
    pub(crate) fn open_derived(home: Arc<Home>, context: ContextId, limit: Limit) -> Result<Self> {
        Self::open(home, context, limit).map_err(|_| {
            Error::invalid("the other ranks made this call too long ago, and it has expired")
        })
    }

    #[inline]
    pub(crate) fn home(&self) -> &Arc<Home> {
        &self.scope.extra.home
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.home().engine
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        match self.limit {
            Limit::None => None,
            // A timeout too long to add is as good as a century.
            Limit::Each(timeout) => {
                Some(self.engine().now() + timeout.min(Duration::from_secs(1 << 32)))
            }
            Limit::At(deadline) => Some(deadline),
        }
    }

    /// Takes the next place in the order.
    #[inline(always)]
    pub(crate) fn begin(&self, signature: Signature) -> Begun {
        Begun { ticket: self.scope.begin(signature.pack(), self.deadline()), signature }
    }

    /// This rank's number, from 0 up to [`size`](Self::size).
    #[inline]
    pub fn rank(&self) -> usize {
        self.home().team.rank()
    }

    /// How many ranks there are.
    #[inline]
    pub fn size(&self) -> usize {
        self.home().team.size()
    }

    /// Each member's rank in the communicator that the job started with.
    pub fn world_ranks(&self) -> Vec<usize> {
        self.home().team.members().iter().collect()
    }

    /// A handle to the same order, on which each call fails with [`Error::Timeout`] if it is not
    /// done within `timeout` of being made. The error comes up to 20 ms late.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// world.with_timeout(Duration::from_secs(5)).barrier().await?;
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { scope: self.scope.clone(), limit: Limit::Each(timeout) }
    }

    /// A handle to the same order, on which calls fail with [`Error::Timeout`] if they are not done
    /// by `deadline`, which is an `Instant` of the standard library or of tokio.
    #[must_use]
    pub fn with_deadline(&self, deadline: impl Into<Instant>) -> Self {
        Self { scope: self.scope.clone(), limit: Limit::At(deadline.into()) }
    }

    /// Makes a collective call of your own, written on the [primitives](crate::primitives). It has
    /// the promises of a built-in one: ranks that give different signatures get a mismatch, and an
    /// error or a dropped future frees the other ranks.
    ///
    /// ```
    /// use allhands::Signature;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
    /// let (mine, mut theirs) = ([world.rank()], [0]);
    /// let shift = Signature::custom("shift").of::<usize>().count(1);
    /// world.collective(shift, async |ctx| ctx.sendrecv(next, &mine, previous, &mut theirs).await).await?;
    /// assert_eq!(theirs, [previous]);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    #[inline(always)]
    pub fn collective<T, F>(
        &self,
        signature: Signature,
        body: F,
    ) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: AsyncFnOnce(Context<'_>) -> Result<T>,
    {
        self.begin(signature).run(body).map_err(|error| *error)
    }

    /// Waits for the requests made on this communicator, and drops this handle. If it was the rank's
    /// last, the rank leaves the job, once all that it has sent is sure to arrive. Peers need not
    /// call this at the same time, or at all.
    ///
    /// # Errors
    /// A peer did not take this rank's data within the time after which it counts as lost.
    pub async fn close(self) -> Result<()> {
        self.scope.extra.requests_finished().await;
        let engine = self.engine().clone();
        drop(self);
        match Arc::into_inner(engine) {
            Some(engine) => engine.close().await,
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Communicator");
        fields.field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}
