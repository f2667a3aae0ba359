//! Going on after a failure: agreeing on an outcome, and leaving lost ranks behind.

mod consensus;

use std::future::poll_fn;
use std::pin::pin;

use allhands_algorithms::{CallKind, Signature, Team};
use allhands_transports::Fault;
use futures::FutureExt;

use self::consensus::Ballot;
use crate::call::Begun;
use crate::ladder::Ladder;
use crate::{Collective, Communicator, Error, Result};

impl Communicator {
    /// Returns whether every surviving rank voted `true`. All of them get the same answer, even if
    /// ranks die during the call. A rank that dies meanwhile may or may not be counted.
    ///
    /// Calling it fails this communicator's outstanding calls with [`Error::Cancelled`] and restarts
    /// its order, so ranks may have made different calls before it.
    ///
    /// ```
    /// use allhands::op::{Max, Sum};
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let total = match world.rank() {
    ///     0 => world.allreduce_one(1, Max).await,
    ///     _ => world.allreduce_one(1, Sum).await,
    /// };
    /// assert!(!world.agree(total.is_ok()).await?);
    /// assert_eq!(world.allreduce_one(1, Sum).await?, 3);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of [every collective](Collective#errors), except that the loss of other ranks is none.
    ///
    /// # Cancel safety
    /// If the future is dropped before this rank's vote is counted, the call fails with
    /// [`Error::Cancelled`] on all other ranks. Later, it succeeds on all of them.
    pub fn agree(&self, vote: bool) -> Collective<'static, bool> {
        let (call, team) = (self.begin_anew(CallKind::Agree), self.home().team.clone());
        Collective::new(async move {
            settle(call, &team, vote).await.map(|ballots| !ballots.contains(&Ballot::No))
        })
    }

    /// Makes a communicator of the surviving ranks, in the same order. All of them get the same
    /// members, even if ranks die during the call. One that dies at its very end may be among them,
    /// and is then lost to the new communicator in turn.
    ///
    /// Like [`agree`](Self::agree), it ends outstanding calls and restarts the order.
    ///
    /// ```
    /// use allhands::op::Sum;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// if world.rank() == 0 {
    ///     return Ok(());
    /// }
    /// assert!(world.barrier().await.is_err());
    /// let survivors = world.shrink().await?;
    /// assert_eq!(survivors.world_ranks(), [1, 2]);
    /// assert_eq!(survivors.allreduce_one(1, Sum).await?, 2);
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// As for `agree`. A rank that is frozen or late is waited for, not left out.
    ///
    /// # Cancel safety
    /// As for `agree`.
    pub fn shrink(&self) -> Collective<'static, Self> {
        let call = self.begin_anew(CallKind::Shrink);
        let mut context = call.child_context();
        // Each check is a call of its own, since returning from one tells the slower ranks.
        let checks = Self::open_derived(self.home().clone(), context.child("checks"), self.limit);
        Collective::new(async move {
            let checks = checks?;
            let mut team = checks.home().team.clone();
            let mut ballots = settle(call, &team, true).await?;
            // Opening a communicator is a collective too, and a death can fail it on only some ranks.
            loop {
                (team, context) = (survivors(&team, &ballots), context.child("attempt"));
                let opened = checks.derive(team.clone(), context).await;
                let check = checks.begin(Signature::new(CallKind::Shrink));
                ballots = settle(check, &team, opened.is_ok()).await?;
                if !ballots.contains(&Ballot::Lost) {
                    let failed = || Error::other("shrink: a rank could not open the communicator");
                    return opened.and_then(|opened| {
                        if ballots.contains(&Ballot::No) { Err(failed()) } else { Ok(opened) }
                    });
                }
            }
        })
    }

    /// Waits until a member has died or left the job, and returns those known to have, in order.
    ///
    /// It is no collective: it takes no place in the order, and ranks may get different lists. It
    /// opens a link to every member, and never counts as stalled.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(2, |world| async move {
    /// if world.rank() == 0 {
    ///     assert_eq!(world.lost().await?, [1]);
    /// }
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// [`Timeout`](Error::Timeout) if this handle has a timeout or a deadline, and it comes first.
    ///
    /// # Cancel safety
    /// Dropping the future affects nothing.
    pub fn lost(&self) -> Collective<'static, Vec<usize>> {
        let signature = Signature::new(CallKind::Lost);
        let ticket = self.scope.begin_private(signature.pack(), self.deadline(), true);
        let call = Begun { ticket, signature };
        let (members, engine) = (self.world_ranks(), self.engine().clone());
        Collective::new(async move {
            let (state, operation) = (call.state(), call.operation());
            let loss = poll_fn(|cx| operation.poll_peers(&members, 0, state.branch(cx.waker())));
            let _ = Ladder::new(&call, &state, pin!(loss)).await;
            if let Some(fault) = operation.fault() {
                return Err(state.error(fault));
            }
            let endpoint = engine.shared.lock();
            Ok((0..members.len()).filter(|&rank| endpoint.is_lost(members[rank])).collect())
        })
    }

    /// Ends the calls so far, and takes the first place of the restarted order.
    fn begin_anew(&self, kind: CallKind) -> Begun {
        self.scope.realign();
        self.begin(Signature::new(kind))
    }
}

/// Carries out `call` as a consensus within `team`. In the result, this rank is not lost and no
/// ballot is withheld.
async fn settle(call: Begun, team: &Team, vote: bool) -> Result<Vec<Ballot>> {
    call.check_key()?;
    let (state, operation) = (call.state(), call.operation());
    let absentee = |place| match team.members().get(place) {
        Some(rank) if operation.has_left(rank) => Ballot::Lost,
        _ => Ballot::Withheld,
    };
    let view = state.context().within(team);
    let decision = consensus::decide(view.context(), vote, absentee);
    let Ok(ballots) =
        Ladder::new(&call, &state, pin!(decision.never_error())).await.map_err(|never| *never);
    let own_failure = operation.fault().map(|fault| state.error(fault));
    let verdict = ballots.iter().zip(team.members().iter()).enumerate().find_map(
        |(place, (ballot, rank))| match ballot {
            Ballot::Withheld => Some(Fault::cancelled(rank, "it gave up before its vote counted")),
            Ballot::Lost if place == team.rank() => {
                Some(Fault::Lost { rank, reason: "the other ranks could not reach it".into() })
            }
            _ => None,
        },
    );
    let verdict = verdict.map(|fault| state.error(fault));
    call.end(own_failure.as_ref());
    own_failure.or(verdict).map_or(Ok(ballots), Err)
}

fn survivors(team: &Team, ballots: &[Ballot]) -> Team {
    let ranks: Vec<_> = (0..team.size()).filter(|&rank| ballots[rank] != Ballot::Lost).collect();
    team.select(&ranks).expect("a rank that was voted lost has returned an error")
}
