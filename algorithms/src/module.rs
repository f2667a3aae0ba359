//! Components, and the modules that they bring to a communicator.

use async_trait::async_trait;

use crate::{Algorithm, Call, Context, Next, Result, Shape, Team};

/// A source of ways to carry out collectives. Each new communicator asks it for a [`Module`].
#[async_trait]
pub trait Component: Send + Sync {
    /// The name that settings and traces use: lower-case letters, digits and `_`.
    fn name(&self) -> &'static str;

    /// What it would bring to a communicator of `team`, or `None` to decline. If any rank declines,
    /// or lacks the component, all go on without it. Leave costly work to [`Module::enable`].
    fn query(&self, team: &Team) -> Option<Offer>;

    /// Runs once, when a communicator first chooses the component. If it fails, no communicator
    /// that includes this rank uses the component.
    async fn init(&self) -> Result<()> {
        Ok(())
    }
}

/// A component's answer to a [query](Component::query).
pub struct Offer {
    /// Calls try modules from the highest priority down, and equal ones in order of name. If ranks
    /// give different priorities, the lowest counts.
    pub priority: u32,
    /// What will serve the communicator, if the component is chosen.
    pub module: Box<dyn Module>,
}

impl Offer {
    /// Higher priorities count as this one.
    pub const MAX_PRIORITY: u32 = 100;

    /// Offers `module` at `priority`.
    pub fn new(priority: u32, module: impl Module + 'static) -> Self {
        Self { priority, module: Box::new(module) }
    }
}

/// How a module will serve a call.
#[derive(Clone, Copy, Debug)]
pub enum Plan {
    /// By one of the built-in algorithms.
    Algorithm(&'static Algorithm),
    /// By its own [`run`](Module::run), under this name in traces.
    Own(&'static str),
}

impl Plan {
    /// The name of the algorithm.
    pub fn name(self) -> &'static str {
        match self {
            Self::Algorithm(algorithm) => algorithm.name,
            Self::Own(name) => name,
        }
    }
}

/// A component's part in one communicator. It serves any collectives that it likes.
#[async_trait]
pub trait Module: Send + Sync {
    /// How this module would serve a call, or `None` to pass it down the chain. Every rank must give
    /// the same answer, which it will if it looks only at `shape`.
    fn plan(&self, shape: &Shape) -> Option<Plan>;

    /// Whether the plan for a shape never changes. A communicator whose modules all say so remembers
    /// their plans, which makes small calls faster.
    fn has_fixed_plans(&self) -> bool {
        false
    }

    /// Prepares to serve, once all ranks have chosen this module. A module that is not chosen is
    /// just dropped. If this fails on any rank, all go on without the module.
    async fn enable(&mut self) -> Result<()> {
        Ok(())
    }

    /// Serves a call that was planned as [`Plan::Own`]. It may hand the call, or parts of it, to
    /// `next`.
    async fn run<'a>(&'a self, ctx: Context<'a>, call: Call<'a>, next: Next<'a>) -> Result<()> {
        next.run(ctx, call).await
    }
}
