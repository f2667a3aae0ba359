//! An error in place of a hang or a wrong answer: deaths, mismatches, cancellations and recovery.

mod forks;
mod kills;
mod lateness;
mod leaving;
mod mismatches;
mod outsiders;
mod recovery;
mod soak;
#[path = "../support/mod.rs"]
mod support;
mod sweep;

use std::fmt::Debug;
use std::time::Duration;

use allhands::op::Sum;
use allhands::{Communicator, Error, Result, testing};

/// Sums each member's world rank in `count` elements, and checks the result if there is one.
async fn checked_sum(comm: &Communicator, count: usize) -> Result<()> {
    let members = comm.world_ranks();
    let mut data = vec![members[comm.rank()] as u64 + 1; count];
    comm.allreduce(&mut data, Sum).await?;
    assert!(data == vec![(members.iter().sum::<usize>() + members.len()) as u64; count]);
    Ok(())
}

/// The rank that `outcome` must name as lost.
#[track_caller]
fn lost_rank<T: Debug>(outcome: Result<T>) -> usize {
    match outcome {
        Err(Error::PeerLost { rank, .. }) => rank,
        other => panic!("expected a lost peer: {other:?}"),
    }
}

/// The ranks that `outcome` must name as late.
#[track_caller]
fn late_ranks<T: Debug>(outcome: Result<T>) -> Vec<usize> {
    match outcome {
        Err(Error::Timeout { ranks, .. }) => ranks,
        other => panic!("expected a timeout: {other:?}"),
    }
}

/// Holds a rank until the test writes it a line.
fn wait_to_be_told() {
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

/// Runs a job on a paused clock, on which a hang ends at once as a failure.
async fn in_process<T, F>(size: usize, body: impl FnMut(Communicator) -> F) -> Vec<T>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    tokio::time::timeout(Duration::from_secs(600), testing::run(size, body)).await.expect("it ends")
}

/// A number that the environment may change, for longer runs.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}
