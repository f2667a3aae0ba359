//! Times what a service cares about, on real processes: `cargo bench --bench services [-- NAME]`.

use std::pin::pin;
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

use allhands::op::Sum;
use allhands::{Communicator, Config};
use anyhow::{Result, bail, ensure};
use futures::TryStreamExt;
use futures::future::{Either, select};
use futures::stream::FuturesUnordered;
use tokio::runtime::Handle;
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

/// Each measurement, with its number of ranks.
const SCENARIOS: [(&str, usize); 4] =
    [("keyed", 2), ("scaling", 4), ("fairness", 2), ("messages", 2)];
/// Each figure is the median of this many rounds.
const ROUNDS: usize = 3;
const CALLS_PER_ROUND: usize = 100_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [flag, scenario] if flag == "--rank" => measure(scenario).await,
        // `cargo test --benches` runs this too, without the flag.
        [filters @ .., flag] if flag == "--bench" => launch(filters),
        _ => Ok(()),
    }
}

fn launch(filters: &[String]) -> Result<()> {
    for (name, ranks) in SCENARIOS {
        if filters.is_empty() || filters.iter().any(|filter| filter == name) {
            let mut job = Command::new(env!("CARGO_BIN_EXE_allhands"));
            job.args(["run", "-n", &ranks.to_string()]).arg(std::env::current_exe()?);
            ensure!(job.args(["--rank", name]).status()?.success(), "{name} failed");
        }
    }
    Ok(())
}

async fn measure(scenario: &str) -> Result<()> {
    let world = Config::new().executor(Handle::current()).connect().await?;
    report(&world, format!("{scenario}, on {} ranks", world.size()));
    match scenario {
        "keyed" => keyed_costs(&world, &[1000]).await?,
        "scaling" => keyed_costs(&world, &[1000, 100_000]).await?,
        "fairness" => fairness(&world).await?,
        "messages" => message_costs(&world).await?,
        _ => bail!("no scenario is called {scenario}"),
    }
    world.barrier().await?;
    Ok(world.close().await?)
}

fn report(world: &Communicator, line: String) {
    if world.rank() == 0 {
        println!("{line}");
    }
}

/// The median time of one of the `calls` that `round` makes.
async fn cost(
    world: &Communicator,
    calls: usize,
    mut round: impl AsyncFnMut(usize) -> Result<()>,
) -> Result<Duration> {
    let mut times = Vec::new();
    for number in 0..ROUNDS {
        world.barrier().await?;
        let began = Instant::now();
        round(number).await?;
        world.barrier().await?;
        times.push(began.elapsed() / calls as u32);
    }
    Ok(percentile(&mut times, 50))
}

fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort_unstable();
    times[(times.len() - 1) * percent / 100]
}

/// How the calls of a batch are started and polled.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Style {
    /// From one task, in the same order on each rank.
    Joined,
    /// From one task, in opposite orders on odd and even ranks, so that none can finish early.
    Opposed,
    /// Each as a task of its own.
    Spawned,
}

async fn keyed_costs(world: &Communicator, batches: &[usize]) -> Result<()> {
    let plain = cost(world, CALLS_PER_ROUND, async |_| {
        for call in 0..CALLS_PER_ROUND {
            ensure!(world.allreduce_one(call, Sum).await? == call * world.size());
        }
        Ok(())
    });
    report(world, format!("  plain 8-byte allreduce: {:.2?}", plain.await?));
    // Small batches go first, since a large one scatters the heap and would slow them down.
    for &in_flight in batches {
        for style in [Style::Joined, Style::Opposed, Style::Spawned] {
            let keyed = cost(world, CALLS_PER_ROUND, async |round| {
                for batch in 0..CALLS_PER_ROUND / in_flight {
                    keyed_batch(world, style, in_flight, (round, batch)).await?;
                }
                Ok(())
            });
            report(
                world,
                format!("  {in_flight} keyed in flight, {style:?}: {:.2?}", keyed.await?),
            );
        }
    }
    Ok(())
}

async fn keyed_batch(
    world: &Communicator,
    style: Style,
    count: usize,
    name: (usize, usize),
) -> Result<()> {
    let (size, is_reversed) = (world.size(), style == Style::Opposed && world.rank() % 2 == 1);
    let calls = (0..count).map(|at| {
        let at = if is_reversed { count - 1 - at } else { at };
        let sum = world.keyed((style, count, name, at)).allreduce_one(at, Sum);
        async move {
            ensure!(sum.await? == at * size);
            Ok(())
        }
    });
    match style {
        Style::Spawned => calls.collect::<JoinSet<_>>().join_all().await.into_iter().collect(),
        _ => calls.collect::<FuturesUnordered<_>>().try_collect().await,
    }
}

/// Runs 64 MiB allreduces back to back, and times what shares the thread and the link with them.
async fn fairness(world: &Communicator) -> Result<()> {
    let (mut data, bulk) = (vec![0_u32; 16 << 20], world.keyed("bulk"));
    static STOP: AtomicU8 = AtomicU8::new(0);
    let large = tokio::spawn(async move {
        while bulk.allreduce_one(STOP.load(Relaxed), Sum).await? == 0 {
            bulk.allreduce(&mut data, Sum).await?;
        }
        allhands::Result::<()>::Ok(())
    });
    // The first calls fault in the buffer's pages.
    sleep(Duration::from_secs(1)).await;
    let neighbour = tokio::spawn(async {
        let (mut waits, mut period) = (Vec::new(), pin!(sleep(Duration::from_secs(3))));
        loop {
            let began = Instant::now();
            match select(period.as_mut(), pin!(yield_now())).await {
                Either::Left(_) => return waits,
                Either::Right(_) => waits.push(began.elapsed()),
            }
        }
    });
    let mut waits = neighbour.await?;
    let copy = world.clone();
    let small = tokio::spawn(async move {
        let mut times = Vec::new();
        for key in 0..5000 {
            let began = Instant::now();
            ensure!(copy.keyed(key).allreduce_one(1, Sum).await? == copy.size());
            times.push(began.elapsed());
            yield_now().await;
        }
        Ok(times)
    });
    let mut times = small.await??;
    STOP.store(1, Relaxed);
    large.await??;
    // A task that becomes ready at a random moment is more likely to meet a long wait.
    let weigh = |&wait: &Duration| std::iter::repeat_n(wait, wait.as_micros() as usize / 10);
    let mut weighted = waits.iter().flat_map(weigh).collect();
    for (what, times) in [
        ("a neighbour's wait", &mut waits),
        ("the same, weighted by length", &mut weighted),
        ("a small keyed call", &mut times),
    ] {
        let [median, high] = [50, 99].map(|percent| percentile(times, percent));
        report(world, format!("  {what}: median {median:.2?}, 99th percentile {high:.2?}"));
    }
    Ok(())
}

async fn message_costs(world: &Communicator) -> Result<()> {
    let peer = 1 - world.rank();
    for (bytes, calls) in [(8, 100_000), (64 << 10, 5000), (1 << 20, 300), (16 << 20, 10)] {
        let (outgoing, mut incoming) = (vec![1_u8; bytes], vec![0; bytes]);
        let exchange = cost(world, calls, async |_| {
            for _ in 0..calls {
                world.sendrecv(&outgoing, peer, &mut incoming, peer, 0).await?;
            }
            Ok(())
        });
        report(world, format!("  sendrecv of {bytes} bytes: {:.2?}", exchange.await?));
        ensure!(incoming == outgoing);
    }
    Ok(())
}
