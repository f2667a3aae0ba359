//! What only the simulator can show: costs, scale, and its own faults.

#[allow(dead_code, reason = "these tests use a part of it")]
#[path = "../conformance/algorithms/case.rs"]
mod case;
mod costs;
mod network;
mod scale;

use std::time::Duration;

use allhands::testing::Job;
use allhands::{Communicator, Config};
use futures::future::join_all;
use tokio::time::Instant;

/// A job that uses the algorithms that `rules` name, and gives up after a virtual minute.
fn job(size: usize, rules: &str) -> Job {
    Job::new(size).config(Config::new().tune(rules).timeout(Duration::from_secs(60)))
}

/// How long it takes until the last of `ranks` is through `body`, which all begin at once.
async fn time<'a, F: Future>(
    ranks: &'a [Communicator],
    body: impl FnMut(&'a Communicator) -> F,
) -> Duration {
    let began = Instant::now();
    join_all(ranks.iter().map(body)).await;
    began.elapsed()
}
