//! How a call is timed. `benches/peers/mpi_time.c` does the same for MPI.

use std::time::{Duration, Instant};

use allhands::op::{self, Max, Sum};
use allhands::{Communicator, bf16};
use anyhow::Result;

use super::case::{Case, Number, Operator};
use super::workload::{Interface, Numbers, Workload};

/// From this size each call is timed alone, after a barrier. Below it, calls run back to back.
const LARGE_BYTES: usize = 4096;

/// How long to spend on one figure.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    pub(crate) samples: usize,
    pub(crate) sample_time: Duration,
}

impl Effort {
    pub(crate) const FULL: Self = Self { samples: 9, sample_time: Duration::from_millis(10) };
}

/// The seconds that one call takes, the same on all ranks: the median of several samples.
pub(crate) async fn measure(
    world: &Communicator,
    workload: Workload,
    interface: Interface,
    bytes: usize,
    effort: Effort,
) -> Result<f64> {
    let interface = if workload.is_request && interface != Interface::Buffer {
        Interface::Request
    } else {
        interface
    };
    macro_rules! median_on {
        ($number:ty, $operator:expr) => {
            median(
                Case::<$number, _>::new(world, workload.op, interface, bytes, $operator)?,
                effort,
            )
            .await
        };
    }
    match workload.numbers.unwrap_or(Numbers::F32) {
        Numbers::F32 => median_on!(f32, Sum),
        Numbers::F64 => median_on!(f64, Sum),
        Numbers::I32 => median_on!(i32, Sum),
        Numbers::Bf16 => median_on!(bf16, Sum),
        Numbers::User => median_on!(f32, op::commutative("add", |a: f32, b: f32| a + b)),
    }
}

async fn median<T: Number, O: Operator<T>>(mut case: Case<T, O>, effort: Effort) -> Result<f64> {
    let ranks = case.world.size();
    sample(&mut case, ranks).await?;
    let rough = sample(&mut case, 2 * ranks).await?;
    // Every rank is the root equally often.
    let calls = ranks * (1 + (effort.sample_time.as_secs_f64() / rough.max(1e-9)) as usize / ranks);
    let mut samples = Vec::new();
    for _ in 0..effort.samples {
        samples.push(sample(&mut case, calls).await?);
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}

/// The slowest rank's mean seconds per call. The last result is checked.
async fn sample<T: Number, O: Operator<T>>(case: &mut Case<T, O>, calls: usize) -> Result<f64> {
    let (world, is_large) = (case.world.clone(), case.bytes() >= LARGE_BYTES);
    let (mut spent, mut root, size) = (Duration::ZERO, 0, world.size());
    world.barrier().await?;
    let mut start = Instant::now();
    for call in 0..calls {
        case.refill(call, root);
        if is_large {
            world.barrier().await?;
            start = Instant::now();
        }
        match case.interface {
            Interface::Async => case.call(root).await?,
            Interface::Blocking => case.call_blocking(root)?,
            Interface::Request | Interface::Buffer => case.request(root).await?,
        }
        if is_large {
            spent += start.elapsed();
        }
        root = if root + 1 == size { 0 } else { root + 1 };
    }
    let spent = if is_large { spent } else { start.elapsed() };
    case.check(calls - 1, (calls - 1) % size)?;
    Ok(world.allreduce_one(spent.as_secs_f64(), Max).await? / calls as f64)
}

/// Makes one call and checks it, for a caller that has a clock of its own.
#[cfg(feature = "sim")]
pub(crate) async fn once(world: &Communicator, workload: Workload, bytes: usize) -> Result<()> {
    let mut case = Case::<f32, _>::new(world, workload.op, Interface::Async, bytes, Sum)?;
    case.refill(0, 0);
    case.call(0).await?;
    case.check(0, 0)
}
