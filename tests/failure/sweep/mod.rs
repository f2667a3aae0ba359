//! On the simulator, one rank is killed, cancels or mismatches at every step of every algorithm.
//!
//! A seed picks a [`Scenario`]. A *schedule* is that scenario with one fault at one step, where a
//! step is a frame that the victim sends. Each schedule must end with the right errors, with no `Ok`
//! on wrong data, with a communicator that works again, and with no frame or credit leaked.

#[allow(dead_code, reason = "the conformance tests use the rest")]
#[path = "../../conformance/algorithms/case.rs"]
mod case;
mod scenario;
mod schedule;

use std::time::{Duration, Instant};

use self::scenario::Scenario;
use self::schedule::{Fault, Job};
use crate::setting;

/// Runs all of a seed's schedules, and returns how many there were.
async fn sweep(seed: u64) -> u64 {
    let scenario = Scenario::new(seed);
    // A second run has its links open, as have those that follow it.
    let lasting = Job::start(&scenario).await;
    lasting.run(Fault::None).await;
    let steps = lasting.run(Fault::None).await;
    for step in 0..=steps {
        lasting.run(Fault::Cancel(step)).await;
        lasting.run(Fault::Mismatch(step)).await;
        Job::start(&scenario).await.run(Fault::Kill(step)).await;
    }
    3 * (steps + 1)
}

/// Sweeps seeds from `ALLHANDS_TEST_SEED` on, until `schedules` are done or time is up.
fn sweep_seeds(schedules: u64, limit: Duration) {
    let (first, began) = (setting("ALLHANDS_TEST_SEED", 0), Instant::now());
    let (mut seed, mut done) = (first, 0);
    while done < schedules && began.elapsed() < limit {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let run = std::panic::AssertUnwindSafe(|| runtime.block_on(sweep(seed)));
        done += std::panic::catch_unwind(run).unwrap_or_else(|_| {
            panic!("ALLHANDS_TEST_SEED={seed} fails: {:?}", Scenario::new(seed))
        });
        seed += 1;
    }
    println!("{done} schedules passed, of seeds {first}..{seed}");
    assert!(limit < Duration::MAX || seed - first >= Scenario::SUBJECTS, "some were left out");
}

#[test]
fn ten_thousand_schedules() {
    sweep_seeds(10_000, Duration::MAX);
}

#[test]
#[ignore = "takes minutes, even in release"]
fn on_demand_a_million_schedules() {
    sweep_seeds(1_000_000, Duration::from_secs(setting("ALLHANDS_TEST_SECONDS", u64::MAX)));
}
