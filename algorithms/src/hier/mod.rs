//! The `hier` component: within each host, then between hosts, then within each host again.
//!
//! Each stage is a whole collective among some of the ranks, which the rest of the chain serves.

mod heads;
mod layout;
mod rails;

use async_trait::async_trait;

use self::layout::Layout;
use crate::{Call, CallKind, Component, Context, Module, Next, Offer, Plan, Result, Shape, Team};

/// Keeps what crosses between hosts to one copy per host.
pub struct Hier;

impl Component for Hier {
    fn name(&self) -> &'static str {
        "hier"
    }

    fn query(&self, team: &Team) -> Option<Offer> {
        Layout::of(team).map(|layout| Offer::new(50, layout))
    }
}

impl Layout {
    /// The length from which a message's bytes cost more than its latency.
    fn long_message(&self) -> usize {
        self.local.segment() / 16
    }

    /// Whether an allreduce is long enough for several ranks of each host to share the work.
    fn is_worth_rails(&self, bytes: usize) -> bool {
        self.rails > 1 && bytes / self.rails >= self.long_message()
    }
}

#[async_trait]
impl Module for Layout {
    fn has_fixed_plans(&self) -> bool {
        true
    }

    fn plan(&self, shape: &Shape) -> Option<Plan> {
        let keeps_order = shape.commutative || self.is_in_rank_order;
        let name = match shape.kind {
            _ if !shape.whole || !keeps_order => return None,
            CallKind::Allreduce if self.is_worth_rails(shape.bytes) => "rails",
            CallKind::Barrier | CallKind::Bcast | CallKind::Reduce | CallKind::Allreduce => "heads",
            // A ring in rank order already takes long blocks into each host only once.
            CallKind::Allgather if self.is_in_rank_order && shape.bytes < self.long_message() => {
                "heads"
            }
            _ => return None,
        };
        Some(Plan::Own(name))
    }

    async fn run<'a>(&'a self, ctx: Context<'a>, call: Call<'a>, next: Next<'a>) -> Result<()> {
        match call {
            Call::Allreduce(call) if self.is_worth_rails(call.data.len()) => {
                self.allreduce_on_rails(ctx, call, next).await
            }
            Call::Allreduce(call) => self.allreduce(ctx, call, next).await,
            Call::Barrier(_) => self.barrier(ctx, next).await,
            Call::Bcast(call) => self.bcast(ctx, call, next).await,
            Call::Reduce(call) => self.reduce(ctx, call, next).await,
            Call::Allgather(call) => self.allgather(ctx, call, next).await,
            call => next.run(ctx, call).await,
        }
    }
}

/// Has the rest of the chain carry out `call` among the ranks of `team`.
async fn stage(ctx: Context<'_>, team: &Team, next: Next<'_>, call: Call<'_>) -> Result<()> {
    next.run(ctx.within(team).context(), call).await
}
