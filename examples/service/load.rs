//! Clients on loopback that check every answer. One request in ten is hung up on.

use std::fmt;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::body::{Body, to_bytes};
use futures::future::try_join_all;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::index::Answer;

const CLIENTS: u64 = 8;

/// What the clients saw.
pub(crate) struct Report {
    /// The shards that every answer covered.
    pub(crate) shards: usize,
    /// The time to each answer, in rising order.
    latencies: Vec<Duration>,
    elapsed: Duration,
}

/// Makes `requests` requests of the shard at `address`, and fails unless every answer is right and
/// covers at least `least_shards`.
pub(crate) async fn apply(
    address: SocketAddr,
    requests: u64,
    least_shards: usize,
) -> Result<Report> {
    let (http, began) =
        (&Client::builder(TokioExecutor::new()).build_http::<Body>(), Instant::now());
    let clients = (0..CLIENTS).map(|client| async move {
        let mut seen = Vec::new();
        for query in (client..requests).step_by(CLIENTS as usize) {
            let (path, asked) = (format!("/search?query={query}"), Instant::now());
            if query % 10 == 9 {
                hang_up(address, &path, query % 4).await?;
                continue;
            }
            let response = http.get(format!("http://{address}{path}").parse()?).await?;
            let status = response.status();
            let body = to_bytes(Body::new(response.into_body()), 1 << 20).await?;
            ensure!(status.is_success(), "{path}: {status}: {body:?}");
            let (latency, answer) = (asked.elapsed(), serde_json::from_slice::<Answer>(&body)?);
            let parts = answer.shards.iter().map(|&shard| Answer::of(shard, query));
            let is_right = parts.reduce(Answer::merge).as_ref() == Some(&answer)
                && answer.shards.is_sorted_by(|a, b| a < b)
                && answer.shards.len() >= least_shards;
            ensure!(is_right, "{path}: a wrong answer: {answer:?}");
            seen.push((latency, answer.shards.len()));
        }
        Ok(seen)
    });
    let (mut latencies, shards): (Vec<_>, Vec<_>) =
        try_join_all(clients).await?.concat().into_iter().unzip();
    latencies.sort_unstable();
    Ok(Report {
        shards: shards.into_iter().min().unwrap_or(0),
        latencies,
        elapsed: began.elapsed(),
    })
}

/// Sends a request, lets other tasks run for some `turns`, and closes the connection.
async fn hang_up(address: SocketAddr, path: &str, turns: u64) -> Result<()> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
    // A reset leaves no socket waiting, of which a long run would have too many.
    Ok(stream.set_zero_linger()?)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let answers = self.latencies.len();
        let rate = answers as f64 / self.elapsed.as_secs_f64();
        let [median, high] = [50, 99].map(|percent| {
            self.latencies.get(answers * percent / 100).copied().unwrap_or_default()
        });
        write!(f, "{answers} right answers over {} shards, {rate:.0} a second, ", self.shards)?;
        write!(f, "median {median:.1?}, 99th percentile {high:.1?}")
    }
}
