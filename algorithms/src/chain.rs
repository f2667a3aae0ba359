//! The modules of a communicator, which a call goes down until one serves it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::future;

use crate::{ALGORITHMS, Algorithm, Call, Context, Error, Module, Plan, Recycled, Shape};

/// A module, with the name of the component that it came from.
pub struct Stage {
    /// The component's name.
    pub name: &'static str,
    /// The component's priority in this communicator.
    pub priority: u32,
    /// The module.
    pub module: Box<dyn Module>,
}

/// A communicator's stages, and what they have chosen lately. Programs do not need this.
pub struct Chain {
    /// From the highest priority down.
    pub stages: Vec<Stage>,
    has_fixed_plans: bool,
    /// Each is a [`key`] and, in the low byte, an index into [`ALGORITHMS`].
    choices: [AtomicU64; 16],
}

/// Packs what differs between the shapes of a communicator's whole calls. It is never zero.
#[inline(always)]
fn key(shape: &Shape) -> u64 {
    let kind = (shape.kind as u64) << 2 | u64::from(shape.commutative) << 1 | u64::from(shape.even);
    (shape.bytes as u64) << 16 | kind << 8
}

impl Chain {
    /// The chain of `stages`.
    pub fn new(stages: Vec<Stage>) -> Self {
        let has_fixed_plans = stages.iter().all(|stage| stage.module.has_fixed_plans());
        Self { stages, has_fixed_plans, choices: Default::default() }
    }

    #[inline(always)]
    fn choice(&self, key: u64) -> &AtomicU64 {
        &self.choices[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as usize]
    }

    /// Programs repeat a few shapes, so most calls need not ask the modules.
    #[inline(always)]
    fn recall(&self, shape: &Shape) -> Option<&'static Algorithm> {
        let index = self.choice(key(shape)).load(Relaxed) ^ key(shape);
        ALGORITHMS.get(usize::try_from(index).ok()?).filter(|_| shape.whole && !is_traced())
    }

    fn remember(&self, shape: &Shape, algorithm: &Algorithm) {
        if shape.whole && self.has_fixed_plans {
            self.choice(key(shape)).store(key(shape) | u64::from(algorithm.index()), Relaxed);
        }
    }

    /// The built-in algorithm that would serve `shape`, unless a module would do so itself.
    #[inline(always)]
    pub(crate) fn algorithm_for(&self, shape: &Shape) -> Option<&'static Algorithm> {
        self.recall(shape).or_else(|| match Next(&self.stages).select(shape)? {
            (_, Plan::Algorithm(algorithm), _) => {
                self.remember(shape, algorithm);
                Some(algorithm)
            }
            _ => None,
        })
    }

    #[inline(always)]
    pub(crate) fn run<'a>(&'a self, ctx: Context<'a>, call: Call<'a>) -> Recycled<'a> {
        match self.recall(&call.shape(ctx)) {
            Some(algorithm) => algorithm.run(ctx, call),
            None => Next(&self.stages).run_and(ctx, call, |shape, new| self.remember(shape, new)),
        }
    }
}

/// The rest of a chain, from the highest priority down.
#[derive(Clone, Copy)]
pub struct Next<'a>(pub &'a [Stage]);

impl<'a> Next<'a> {
    /// The first stage that will serve `shape`, its plan, and the chain below it.
    pub fn plan(self, shape: &Shape) -> Option<(&'a Stage, Plan, Self)> {
        let mut stages = self.0.iter().enumerate();
        stages.find_map(|(at, stage)| {
            Some((stage, stage.module.plan(shape)?, Self(&self.0[at + 1..])))
        })
    }

    /// As `plan`, for a call that is being made.
    fn select(self, shape: &Shape) -> Option<(&'a Stage, Plan, Self)> {
        self.plan(shape).inspect(|&(stage, plan, _)| {
            if is_traced() {
                trace(shape, stage, plan);
            }
        })
    }

    /// Runs `call` by the first module that will serve it.
    pub fn run(self, ctx: Context<'a>, call: Call<'a>) -> Recycled<'a> {
        self.run_and(ctx, call, |_, _| ())
    }

    /// As `run`, and tells `note` if a built-in algorithm is chosen.
    #[inline(never)]
    fn run_and(
        self,
        ctx: Context<'a>,
        call: Call<'a>,
        note: impl FnOnce(&Shape, &Algorithm),
    ) -> Recycled<'a> {
        let shape = call.shape(ctx);
        let Some((stage, plan, next)) = self.select(&shape) else {
            let unserved = Error::invalid(format!("no component serves {}", shape.kind));
            return Recycled::new(|| future::err(unserved));
        };
        match plan {
            Plan::Algorithm(algorithm) => {
                note(&shape, algorithm);
                algorithm.run(ctx, call)
            }
            Plan::Own(_) => Recycled::new(|| stage.module.run(ctx, call, next)),
        }
    }
}

#[inline(always)]
fn is_traced() -> bool {
    tracing::enabled!(target: "allhands", tracing::Level::DEBUG)
}

#[cold]
fn trace(shape: &Shape, stage: &Stage, plan: Plan) {
    let (Shape { kind, bytes, ranks, whole, .. }, algorithm) = (*shape, plan.name());
    if whole {
        tracing::Span::current().record("bytes", bytes).record("algorithm", algorithm);
    }
    tracing::debug!(target: "allhands", %kind, bytes, ranks, component = stage.name, algorithm, "selected");
}
