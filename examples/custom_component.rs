//! A component that changes how a built-in collective is done: `allhands run -n 4 custom_component`.
//!
//! It broadcasts only the pages of a large buffer that are not all zeros. Callers go on calling
//! `bcast`, and `ALLHANDS_COMPONENTS=-sparse` turns it off.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use allhands::component::{
    Bcast, Call, Component, Context, Module, Next, Offer, Plan, Shape, Team, async_trait,
};
use allhands::{CallKind, Config, Result};

const PAGE: usize = 4096;

static PAGES_SKIPPED: AtomicUsize = AtomicUsize::new(0);

struct Sparse;

impl Component for Sparse {
    fn name(&self) -> &'static str {
        "sparse"
    }

    fn query(&self, _: &Team) -> Option<Offer> {
        Some(Offer::new(60, Sparse))
    }
}

#[async_trait]
impl Module for Sparse {
    /// Other collectives, and small broadcasts, go down the chain untouched.
    fn plan(&self, shape: &Shape) -> Option<Plan> {
        let is_large_bcast = shape.kind == CallKind::Bcast && shape.bytes >= 16 * PAGE;
        is_large_bcast.then_some(Plan::Own("skip_zeros"))
    }

    /// Leaves the moving of bytes to the rest of the chain.
    async fn run<'a>(&'a self, ctx: Context<'a>, call: Call<'a>, next: Next<'a>) -> Result<()> {
        let Call::Bcast(Bcast { data, root }) = call else { return next.run(ctx, call).await };
        let is_used = |page: &[u8]| u8::from(page.iter().any(|&byte| byte != 0));
        let mut used: Vec<u8> = data.chunks(PAGE).map(is_used).collect();
        next.run(ctx, Call::Bcast(Bcast { data: &mut used, root })).await?;

        for (page, used) in data.chunks_mut(PAGE).zip(used) {
            if used == 0 {
                page.fill(0);
                PAGES_SKIPPED.fetch_add(1, Relaxed);
            } else {
                next.run(ctx, Call::Bcast(Bcast { data: page, root })).await?;
            }
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let world = Config::new().component(Sparse).connect().await?;
    let mut expected = vec![0_u8; 100 * PAGE];
    (expected[5], expected[42 * PAGE]) = (1, 2);

    let mut data = if world.rank() == 0 { expected.clone() } else { vec![9; expected.len()] };
    world.bcast(&mut data, 0).await?;

    assert_eq!(data, expected);
    let skipped = PAGES_SKIPPED.load(Relaxed);
    let is_chosen = world.chain().iter().any(|stage| stage.name == "sparse");
    assert_eq!(skipped, if is_chosen { 98 } else { 0 });
    println!("rank {}: {skipped} of 100 pages were not sent", world.rank());
    world.close().await
}
