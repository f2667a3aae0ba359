//! Components: what decides how each collective is carried out.
//!
//! A new communicator asks each [`Component`] for a [`Module`], and chains those that all of its
//! ranks were offered, from the highest priority down. A call goes to the first module that has a
//! [`Plan`] for it.
//!
//! | Component | Priority | What it brings |
//! |---|---|---|
//! | `hier` | 50 | within each host, then between hosts, then within each host again |
//! | `tuned` | 30 | the rule table: an algorithm by collective, bytes, rank count and link |
//! | `basic` | 0 | the plainest form of every collective |
//!
//! This one runs every barrier as a hypercube, and leaves other calls to the rest of the chain:
//!
//! ```
//! use allhands::component::{Algorithm, Component, Module, Offer, Plan, Shape, Team};
//! use allhands::{CallKind, Config, testing::Job};
//!
//! struct Cube;
//!
//! impl Component for Cube {
//!     fn name(&self) -> &'static str {
//!         "cube"
//!     }
//!
//!     fn query(&self, team: &Team) -> Option<Offer> {
//!         team.size().is_power_of_two().then(|| Offer::new(80, Cube))
//!     }
//! }
//!
//! impl Module for Cube {
//!     fn plan(&self, shape: &Shape) -> Option<Plan> {
//!         let hypercube = Algorithm::named(CallKind::Barrier, "hypercube")?;
//!         hypercube.applies(shape).then_some(Plan::Algorithm(hypercube))
//!     }
//! }
//!
//! # #[tokio::main] async fn main() {
//! Job::new(4).config(Config::new().component(Cube)).run(|world| async move {
//!     assert_eq!(world.chain()[0].name, "cube");
//!     world.barrier().await.unwrap();
//! }).await;
//! # }
//! ```

mod founding;
mod roster;
mod selection;
mod terms;
mod vote;
mod wishes;

pub use allhands_algorithms::{
    ALGORITHMS, Algorithm, Allgather, Allreduce, Alltoall, Barrier, Bcast, Blocks, Call, Component,
    Context, Gather, Module, Next, Offer, Placement, Plan, Reduce, ReduceScatter, Rule, Scan,
    Scatter, Shape, Stage, Team,
};
pub use async_trait::async_trait;

pub(crate) use self::founding::Founding;
pub(crate) use self::roster::{Registered, Roster};
pub(crate) use self::terms::Terms;
pub(crate) use self::wishes::Wishes;
