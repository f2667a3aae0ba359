//! A component that does as a test tells it, and notes what is asked of it.

use std::sync::{Arc, Mutex};

use allhands::component::{
    Call, Component, Context, Module, Next, Offer, Plan, Shape, Team, async_trait,
};
use allhands::{CallKind, Error, Result};

/// What has happened to some probes, on all ranks of this process.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// A probe that offers `priority` to every team.
    pub(crate) fn probe(&self, name: &'static str, priority: u32) -> Probe {
        let (offers, log) = (|_: &Team| true, self.clone());
        Probe { name, priority, offers, initialises: true, enables: |_| true, log }
    }

    /// How often an event such as `a enable` has happened.
    pub(crate) fn count(&self, event: &str) -> usize {
        self.0.lock().unwrap().iter().filter(|&noted| noted == event).count()
    }

    /// The events of one kind, such as `run`, in order.
    pub(crate) fn all(&self, kind: &str) -> Vec<String> {
        self.0.lock().unwrap().iter().filter(|noted| noted.ends_with(kind)).cloned().collect()
    }
}

#[derive(Clone)]
pub(crate) struct Probe {
    pub(crate) name: &'static str,
    pub(crate) priority: u32,
    pub(crate) offers: fn(&Team) -> bool,
    pub(crate) initialises: bool,
    pub(crate) enables: fn(&Team) -> bool,
    pub(crate) log: Log,
}

impl Probe {
    fn note(&self, event: &str, succeeds: bool) -> Result<()> {
        self.log.0.lock().unwrap().push(format!("{} {event}", self.name));
        succeeds.then_some(()).ok_or_else(|| Error::other(format!("no luck with {event}")))
    }
}

#[async_trait]
impl Component for Probe {
    fn name(&self) -> &'static str {
        self.name
    }

    fn query(&self, team: &Team) -> Option<Offer> {
        self.note("query", (self.offers)(team)).ok()?;
        Some(Offer::new(self.priority, Watcher { probe: self.clone(), team: team.clone() }))
    }

    async fn init(&self) -> Result<()> {
        tokio::task::yield_now().await;
        self.note("init", self.initialises)
    }
}

/// Takes allreduces of at most 8 bytes and calls with blocks of unknown lengths, and hands them on.
struct Watcher {
    probe: Probe,
    team: Team,
}

#[async_trait]
impl Module for Watcher {
    fn plan(&self, shape: &Shape) -> Option<Plan> {
        let is_small_allreduce = shape.kind == CallKind::Allreduce && shape.bytes <= 8;
        (is_small_allreduce || (!shape.even && shape.bytes == 0)).then_some(Plan::Own("watched"))
    }

    async fn enable(&mut self) -> Result<()> {
        self.probe.note("enable", (self.probe.enables)(&self.team))
    }

    async fn run<'a>(&'a self, ctx: Context<'a>, call: Call<'a>, next: Next<'a>) -> Result<()> {
        self.probe.note("run", true)?;
        next.run(ctx, call).await
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.probe.note("drop", true).unwrap();
    }
}
