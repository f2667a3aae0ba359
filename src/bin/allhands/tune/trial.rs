//! A component that makes calls use the algorithm under test.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use allhands::Config;
use allhands::component::{ALGORITHMS, Algorithm, Component, Module, Offer, Plan, Shape, Team};

/// Holds the algorithm's row in [`ALGORITHMS`]. All ranks set it alike, between calls.
#[derive(Clone)]
pub(super) struct Trial(Arc<AtomicUsize>);

impl Trial {
    const NONE: usize = usize::MAX;

    pub(super) fn new() -> Self {
        Self(Arc::new(Self::NONE.into()))
    }

    /// The environment's configuration, with this component above the rule table.
    pub(super) fn config(&self) -> Config {
        Config::new().component(self.clone()).components("trial,tuned")
    }

    pub(super) async fn of<T>(&self, algorithm: &Algorithm, calls: impl Future<Output = T>) -> T {
        let row = ALGORITHMS.iter().position(|row| std::ptr::eq(row, algorithm));
        self.0.store(row.unwrap_or(Self::NONE), Relaxed);
        let outcome = calls.await;
        self.0.store(Self::NONE, Relaxed);
        outcome
    }
}

impl Component for Trial {
    fn name(&self) -> &'static str {
        "trial"
    }

    fn query(&self, _: &Team) -> Option<Offer> {
        Some(Offer::new(Offer::MAX_PRIORITY, self.clone()))
    }
}

impl Module for Trial {
    fn plan(&self, shape: &Shape) -> Option<Plan> {
        let algorithm = ALGORITHMS.get(self.0.load(Relaxed))?;
        algorithm.applies(shape).then_some(Plan::Algorithm(algorithm))
    }
}
