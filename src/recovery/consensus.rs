//! Uniform consensus on every rank's ballot, however many ranks crash meanwhile.
//!
//! This is *hierarchical uniform consensus* with a perfect failure detector, from Cachin, Guerraoui
//! and Rodrigues, *Introduction to Reliable and Secure Distributed Programming*, chapter 5. The lowest
//! rank that is still in the call *leads*, and the others *follow*:
//!
//! 1. Each follower sends its vote.
//! 2. The leader sends a *proposal*: the last one that it adopted, or else the votes that it has.
//! 3. Each follower adopts the proposal and says so.
//! 4. Once all have done that or gone, the leader tells them to decide, and decides.
//!
//! When anyone decides, every rank still in the call has adopted that proposal, so no later leader can
//! make another. The book has deciders relay the decision. Here a rank that has returned counts as
//! crashed instead, since its endpoint fails the transfers that wait for it.

use allhands_algorithms::Context;
use futures::future::join_all;

use crate::Result;

/// One rank's part in a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ballot {
    No,
    Yes,
    /// It died or left before its vote was counted.
    Lost,
    /// It dropped its future, or timed out, before its vote was counted.
    Withheld,
}

impl Ballot {
    fn of(vote: bool) -> Self {
        if vote { Self::Yes } else { Self::No }
    }

    fn from_byte(byte: u8) -> Self {
        *[Self::No, Self::Yes, Self::Lost].get(usize::from(byte)).unwrap_or(&Self::Withheld)
    }
}

/// The ballots by rank, the same on every rank that returns them. `absentee` gives the ballot of a
/// rank with which a transfer has failed.
///
/// Any failed transfer is taken for the end of its peer. So the result is void if the call itself
/// has failed on this rank, which the caller must check.
pub(super) async fn decide(
    ctx: Context<'_>,
    vote: bool,
    absentee: impl Fn(usize) -> Ballot,
) -> Vec<Ballot> {
    let (mut ballots, mut adopted) = (Vec::new(), None);
    for leader in 0..ctx.rank() {
        match follow(ctx, leader, vote, &mut adopted).await {
            Ok(decision) => return decision,
            Err(_) => ballots.push(absentee(leader)),
        }
    }
    ballots.push(Ballot::of(vote));
    lead(ctx, ballots, adopted, absentee).await
}

async fn follow(
    ctx: Context<'_>,
    leader: usize,
    vote: bool,
    adopted: &mut Option<Vec<Ballot>>,
) -> Result<Vec<Ballot>> {
    ctx.send(leader, &[Ballot::of(vote) as u8]).await?;
    let mut proposal = vec![0; ctx.size()];
    ctx.recv(leader, &mut proposal).await?;
    let proposal = adopted.insert(proposal.into_iter().map(Ballot::from_byte).collect());
    ctx.send::<u8>(leader, &[]).await?;
    ctx.recv::<u8>(leader, &mut []).await?;
    Ok(std::mem::take(proposal))
}

/// `ballots` are those of this rank and the ones below it.
async fn lead(
    ctx: Context<'_>,
    mut ballots: Vec<Ballot>,
    adopted: Option<Vec<Ballot>>,
    absentee: impl Fn(usize) -> Ballot,
) -> Vec<Ballot> {
    let followers = || ctx.rank() + 1..ctx.size();
    let collect = async |follower| {
        let mut vote = [0];
        match ctx.recv(follower, &mut vote).await {
            Ok(()) => Ballot::from_byte(vote[0]),
            Err(_) => absentee(follower),
        }
    };
    ballots.extend(join_all(followers().map(collect)).await);

    let proposal = adopted.unwrap_or(ballots);
    let bytes: Vec<u8> = proposal.iter().map(|&ballot| ballot as u8).collect();
    let propose = async |follower| {
        ctx.send(follower, &bytes).await?;
        ctx.recv::<u8>(follower, &mut []).await
    };
    // A follower whose transfer fails has gone, and nothing more is owed to it.
    join_all(followers().map(propose)).await;
    join_all(followers().map(|follower| ctx.send::<u8>(follower, &[]))).await;
    proposal
}
