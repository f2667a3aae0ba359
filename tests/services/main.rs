//! What an async service needs: keys, serde values, its own runtime, and a view of what goes on.

#[path = "../../examples/service/index.rs"]
mod index;
mod keyed;
#[path = "../../examples/service/load.rs"]
mod load;
mod memory;
mod observability;
mod runtimes;
#[path = "../../examples/service/shard.rs"]
mod shard;
#[path = "../support/mod.rs"]
mod support;
mod values;

use allhands::Communicator;
use allhands::testing::Job;

/// Runs `body` as each rank of `job`, and fails if a rank fails or hangs.
async fn passes<F>(job: Job, body: impl FnMut(Communicator) -> F)
where
    F: Future<Output = allhands::Result<()>> + Send + 'static,
{
    let outcomes = tokio::time::timeout(support::DEADLINE, job.run(body)).await.unwrap();
    outcomes.into_iter().for_each(Result::unwrap);
}

/// The communicators of a job of `N` ranks on the caller's runtime.
async fn ranks<const N: usize>(job: impl FnOnce(Job) -> Job) -> [Communicator; N] {
    job(Job::new(N)).connect().await.unwrap().try_into().unwrap()
}

/// Asserts that `outcome` is a refusal whose message has `words` in it.
#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(outcome: allhands::Result<T>, words: &str) {
    match outcome {
        Err(allhands::Error::InvalidArgument { message, .. }) if message.contains(words) => {}
        other => panic!("expected a refusal with {words:?}, got {other:?}"),
    }
}
