//! Communicators made from others.

use std::collections::BTreeMap;

use allhands_algorithms::{Barrier, Call, CallKind, Context, Signature, Team};
use allhands_transports::{ContextId, Scope};
use bytemuck::{Pod, Zeroable};
use futures::{TryFutureExt, future};
use parking_lot::Mutex;

use crate::collectives::allgather;
use crate::communicator::Seat;
use crate::{Collective, Communicator, Error, Result};

/// Each new communicator has an order of its own, chooses its components afresh, and keeps this
/// handle's deadline or timeout. It does not depend on this one, and is freed once it has been
/// dropped and its last call has ended.
impl Communicator {
    /// Makes a communicator of the same ranks, whose calls never meet this one's.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let private = world.dup().await?;
    /// futures::try_join!(private.barrier(), world.barrier())?;
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn dup(&self) -> Collective<'static, Self> {
        let call = self.begin(Signature::new(CallKind::Dup));
        let child = Child::new(self, call.child_context());
        Collective::new(call.run(async |ctx| {
            ctx.run(Call::Barrier(Barrier)).await?;
            child.open(ctx.team().clone()).await
        }))
    }

    /// Makes a communicator for each `color`, and returns this rank's. Its ranks are numbered by
    /// `key`, and those with equal keys keep their order.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let half = world.split(world.rank() % 2, 0).await?;
    /// assert_eq!(half.world_ranks(), if world.rank() == 1 { &[1][..] } else { &[0, 2] });
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn split(&self, color: usize, key: usize) -> Collective<'static, Self> {
        let split = self.split_optional(Some(color), key);
        Collective::new(split.map_ok(|made| made.expect("a rank with a color is a member")))
    }

    /// As [`split`](Self::split), which it matches on other ranks, but a rank with no color joins
    /// no communicator.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let is_worker = world.rank() > 0;
    /// let workers = world.split_optional(is_worker.then_some(0), 0).await?;
    /// assert_eq!(workers.map(|workers| workers.size()), is_worker.then_some(2));
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn split_optional(
        &self,
        color: Option<usize>,
        key: usize,
    ) -> Collective<'static, Option<Self>> {
        let call = self.begin(Signature::new(CallKind::Split));
        let child = color.map(|color| Child::new(self, call.child_context().child(color)));
        let own = Choice { joins: color.is_some().into(), color: color.unwrap_or(0), key };
        Collective::new(call.run(async move |ctx| {
            let mut choices = vec![own; ctx.size()];
            allgather(ctx, &[own], &mut choices).await?;
            let Some(child) = child else { return Ok(None) };
            let is_fellow =
                |&rank: &usize| choices[rank].joins != 0 && choices[rank].color == own.color;
            let mut ranks: Vec<_> = (0..ctx.size()).filter(is_fellow).collect();
            ranks.sort_by_key(|&rank| choices[rank].key);
            child.open(select(ctx.team(), CallKind::Split, &ranks)?).await.map(Some)
        }))
    }

    /// Makes a communicator of `ranks`, numbered in that order. Only they call this, and it takes
    /// no place in this communicator's order.
    ///
    /// Calls with the same set of ranks match in the order that they are made, and each gives a new
    /// communicator. Members that list the set in different orders get a mismatch. Members that
    /// give different sets are making different calls, and wait for each other until they time out.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// if world.rank() != 1 {
    ///     let pair = world.subgroup(&[2, 0]).await?;
    ///     assert_eq!(pair.world_ranks(), [2, 0]);
    /// }
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// `ranks` lacks this rank, repeats one or has one out of range, and those of
    /// [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn subgroup(&self, ranks: &[usize]) -> Collective<'static, Self> {
        self.start_subgroup(ranks).unwrap_or_else(|error| Collective::new(future::err(error)))
    }

    /// The members meet in an order that is named by their set, so that a list with a fault in it
    /// still finds the others and frees them.
    fn start_subgroup(&self, ranks: &[usize]) -> Result<Collective<'static, Self>> {
        let seat = &self.scope.extra;
        seat.check_key()?;
        let mut set: Vec<_> = ranks.iter().copied().filter(|&rank| rank < self.size()).collect();
        set.sort_unstable();
        set.dedup();
        let members = select(&seat.home.team, CallKind::Subgroup, &set)?;
        let context = seat.subgroups.next(self.scope.context().child(("subgroup", &set)));
        let (shared, group) = (self.engine().shared.clone(), members.members().clone());
        let scope = Scope::open(shared, context, group, Seat::new(seat.home.clone()))
            .map_err(|_| Error::invalid("subgroup: the other members' call has expired"))?;
        let meeting = Self { scope, limit: self.limit };

        let call = meeting.begin(Signature::new(CallKind::Subgroup).list(ranks));
        let (child, ranks) = (Child::new(self, call.child_context()), ranks.to_vec());
        Ok(Collective::new(call.run(async move |ctx| {
            check_distinct(ctx, &ranks)?;
            ctx.within(&members).context().run(Call::Barrier(Barrier)).await?;
            child.open(select(ctx.team(), CallKind::Subgroup, &ranks)?).await
        })))
    }
}

/// What a rank gives to `split`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Choice {
    joins: usize,
    color: usize,
    key: usize,
}

fn select(team: &Team, kind: CallKind, ranks: &[usize]) -> Result<Team> {
    team.select(ranks).ok_or_else(|| {
        let rank = team.rank();
        Error::invalid(format!("{kind}: rank {rank} is not a member: expected one of {ranks:?}"))
    })
}

fn check_distinct(ctx: Context<'_>, ranks: &[usize]) -> Result<()> {
    let mut listed = vec![false; ctx.size()];
    ranks.iter().try_for_each(|&rank| {
        ctx.check_rank("rank", rank)?;
        if std::mem::replace(&mut listed[rank], true) {
            let message = format!("subgroup: rank {rank} is listed twice: expected distinct ranks");
            return Err(Error::invalid(message));
        }
        Ok(())
    })
}

/// How many subgroups of each set of ranks this rank has asked an order for.
#[derive(Default)]
pub(crate) struct Subgroups(Mutex<BTreeMap<[u64; 2], u64>>);

impl Subgroups {
    /// A new context for the `set`, which its other members also get from their next call.
    fn next(&self, set: ContextId) -> ContextId {
        set.child(self.0.lock().entry(set.0).and_modify(|made| *made += 1).or_default())
    }
}

/// A communicator in the making. The call may succeed on other ranks though it fails here, so if
/// this is dropped unopened, their calls on the new communicator are cancelled.
struct Child {
    parent: Communicator,
    context: ContextId,
    is_open: bool,
}

impl Child {
    fn new(parent: &Communicator, context: ContextId) -> Self {
        Self { parent: parent.clone(), context, is_open: false }
    }

    async fn open(mut self, team: Team) -> Result<Communicator> {
        let opened = self.parent.derive(team, self.context).await;
        self.is_open = opened.is_ok();
        opened
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_open {
            self.parent.renounce(self.context);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::op::Sum;
    use crate::testing;

    /// What a communicator leaves behind if it is not freed.
    fn holdings(world: &Communicator) -> [usize; 3] {
        let engine = world.engine();
        let orders = engine.shared.lock().orders_known();
        [orders, Arc::strong_count(engine), Arc::strong_count(&engine.shared)]
    }

    #[tokio::test]
    async fn ten_thousand_communicators_leave_nothing_behind() {
        let worlds = testing::Job::new(2).connect().await.unwrap();
        let before: Vec<_> = worlds.iter().map(holdings).collect();
        let churn = async |world: &Communicator| {
            let world = world.with_timeout(Duration::from_secs(60));
            for round in 0..10_000 {
                let copy = world.dup().await?;
                assert_eq!(copy.allreduce_one(1, Sum).await?, 2);
                if round % 10 == 0 {
                    copy.split(0, 0).await?.subgroup(&[1, 0]).await?;
                }
            }
            Ok::<_, Error>(())
        };
        future::try_join_all(worlds.iter().map(churn)).await.unwrap();
        assert_eq!(worlds.iter().map(holdings).collect::<Vec<_>>(), before);
    }

    #[tokio::test]
    async fn a_dropped_communicator_lasts_until_its_last_call_ends() {
        let job = testing::run(2, |world| async move {
            let copy = world.with_timeout(Duration::from_secs(60)).dup().await.unwrap();
            let (call, home) = (copy.allreduce_one(1, Sum), Arc::downgrade(copy.home()));
            drop(copy);
            assert!(home.upgrade().is_some());
            assert_eq!(call.await.unwrap(), 2);
            assert!(home.upgrade().is_none());
        });
        job.await;
    }
}
