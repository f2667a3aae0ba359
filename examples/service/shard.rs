//! One shard: it answers HTTP requests, and does its part in those that other shards take.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use allhands::{Communicator, Error, Result};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use futures::future::try_join_all;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::Instant;

use super::index::Answer;

/// The tag of the messages that announce a search.
const SEARCHES: u64 = 0;
const LONGEST_DEADLINE: Duration = Duration::from_secs(30);

/// What the shard that took a request tells the others.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Search {
    /// Tells apart the searches of one shard.
    number: u64,
    query: u64,
    microseconds_left: u64,
}

#[derive(Deserialize)]
struct Parameters {
    query: u64,
    deadline_ms: Option<u64>,
}

struct Shard {
    /// Its rank when the job began, which says what documents it has.
    id: usize,
    /// The shards that are alive.
    world: watch::Sender<Communicator>,
    searches: AtomicU64,
}

/// Serves `GET /search?query=NUMBER[&deadline_ms=NUMBER]` until the future is dropped.
pub(crate) async fn serve(world: Communicator, listener: TcpListener) -> Result<()> {
    let (id, world) = (world.rank(), watch::Sender::new(world));
    let shard = Arc::new(Shard { id, world, searches: AtomicU64::new(0) });
    let routes = Router::new().route("/search", get(respond)).with_state(shard.clone());
    tokio::select! {
        served = axum::serve(listener, routes) => served.map_err(Error::other),
        helped = shard.help_others() => helped,
    }
}

/// If the client hangs up, axum drops this future, and that frees the other shards.
async fn respond(
    State(shard): State<Arc<Shard>>,
    Query(Parameters { query, deadline_ms }): Query<Parameters>,
) -> Result<Json<Option<Answer>>, (StatusCode, String)> {
    let patience = deadline_ms.map_or(LONGEST_DEADLINE, Duration::from_millis);
    let deadline = Instant::now() + patience.min(LONGEST_DEADLINE);
    let mut worlds = shard.world.subscribe();
    loop {
        let world = worlds.borrow_and_update().with_deadline(deadline);
        // A loss leads to a smaller world, in which the search is made again.
        tokio::select! {
            _ = worlds.changed() => {}
            answer = shard.lead(&world, query, deadline) => match answer {
                Ok(answer) => return Ok(Json(answer)),
                Err(error) if Instant::now() >= deadline => {
                    return Err((StatusCode::GATEWAY_TIMEOUT, error.to_string()));
                }
                Err(Error::PeerLost { .. } | Error::Cancelled { .. }) => {
                    let _ = tokio::time::timeout_at(deadline, worlds.changed()).await;
                }
                Err(error) => return Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
            }
        }
    }
}

impl Shard {
    /// Announces a search to the other shards, and merges their answers with this one's.
    async fn lead(
        &self,
        world: &Communicator,
        query: u64,
        deadline: Instant,
    ) -> Result<Option<Answer>> {
        let microseconds_left =
            deadline.saturating_duration_since(Instant::now()).as_micros() as u64;
        let search =
            [Search { number: self.searches.fetch_add(1, Relaxed), query, microseconds_left }];
        let others = (0..world.size()).filter(|&rank| rank != world.rank());
        let announced = try_join_all(others.map(|rank| world.send(&search, rank, SEARCHES)));
        let (_, answer) =
            tokio::try_join!(announced, self.take_part(world, world.rank(), search[0]))?;
        Ok(answer)
    }

    fn take_part(
        &self,
        world: &Communicator,
        leader: usize,
        search: Search,
    ) -> allhands::Collective<'static, Option<Answer>> {
        let world = world.with_timeout(Duration::from_micros(search.microseconds_left));
        let mine = Answer::of(self.id, search.query);
        world.keyed((leader, search.number)).reduce_with(mine, Answer::merge, leader)
    }

    /// Takes part in the searches that other shards announce, and leaves out shards that are lost.
    async fn help_others(&self) -> Result<()> {
        loop {
            let world = self.world.borrow().clone();
            let searches = async {
                while let Ok((leader, searches)) = world.recv_any(SEARCHES).await {
                    // If a search fails, its leader is the one to say so.
                    for search in searches {
                        tokio::spawn(self.take_part(&world, leader, search));
                    }
                }
            };
            tokio::select! {
                () = searches => {}
                _ = world.lost() => {}
            }
            self.world.send_replace(world.shrink().await?);
        }
    }
}
