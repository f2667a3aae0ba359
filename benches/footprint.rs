//! What a rank pays beside the time of its calls: `cargo bench --bench footprint`.

use std::process::Command;
use std::time::{Duration, Instant};

use allhands::blocking::Communicator;
use allhands::op::{Max, Sum};
use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

const MIB: usize = 1 << 20;

fn main() -> Result<()> {
    if std::env::var_os("ALLHANDS_RANK").is_none() {
        let empty_job = median((0..21).map(|_| time(|| job("empty"))))?;
        println!("an empty two-rank job starts and ends in {empty_job:.1?}");
        return job("measure");
    }
    let world = allhands::blocking::init()?;
    if std::env::args().any(|argument| argument == "measure") {
        for line in [memory(&world)?, overlap(&world)?, waiting(&world)?] {
            if world.rank() == 0 {
                println!("{line}");
            }
        }
    }
    Ok(())
}

fn job(argument: &str) -> Result<()> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_allhands"));
    command.args(["run", "-n", "2"]).arg(std::env::current_exe()?).arg(argument);
    command.status()?.success().then_some(()).context("the job failed")
}

fn time(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

fn median(samples: impl Iterator<Item = Result<Duration>>) -> Result<Duration> {
    let mut samples = samples.collect::<Result<Vec<_>>>()?;
    samples.sort();
    Ok(samples[samples.len() / 2])
}

/// The peak of the whole process, program and peer's shared pages included, less its buffer.
fn memory(world: &Communicator) -> Result<String> {
    let mut peaks = Vec::new();
    for bytes in [32 * MIB, 256 * MIB] {
        world.allreduce(&mut vec![1.0_f32; bytes / 4], Sum)?;
        let status = std::fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        let peak: f64 = peak.context("no VmHWM")?.trim().parse()?;
        let beyond = world.allreduce_one(peak / 1024.0 - (bytes / MIB) as f64, Max)?;
        peaks.push(format!("{beyond:.1} MiB beyond a buffer of {} MiB", bytes / MIB));
    }
    Ok(format!("a rank holds at most {}", peaks.join(", and ")))
}

/// How much of a request's time is left for a caller that has slept through it.
fn overlap(world: &Communicator) -> Result<String> {
    let mut data = vec![0.0_f32; 4 * MIB];
    let mut exposed = |other_work: Duration| {
        median((0..51).map(|_| {
            data.fill(1.0);
            world.barrier()?;
            let start = Instant::now();
            let request = world.iallreduce(std::mem::take(&mut data), Sum);
            let dozed = Instant::now();
            std::thread::sleep(other_work);
            let slept = dozed.elapsed();
            data = request.wait()?;
            let seconds = (start.elapsed() - slept).as_secs_f64();
            Ok(Duration::from_secs_f64(world.allreduce_one(seconds, Max)?))
        }))
    };
    let alone = exposed(Duration::ZERO)?;
    let hidden = |left: Duration| 100.0 * (1.0 - left.div_duration_f64(alone));
    let (equal, double) = (hidden(exposed(alone)?), hidden(exposed(2 * alone)?));
    Ok(format!(
        "a 16 MiB iallreduce takes {alone:.2?}; {equal:.0}% of that hides behind a sleep as long, \
         and {double:.0}% behind one twice as long"
    ))
}

fn waiting(world: &Communicator) -> Result<String> {
    const WAIT: Duration = Duration::from_secs(3);
    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    world.barrier()?;
    let before = cpu()?;
    if world.rank() > 0 {
        std::thread::sleep(WAIT);
    }
    world.barrier()?;
    let share = 100.0 * (cpu()? - before).div_duration_f64(WAIT);
    Ok(format!("a rank that waits {WAIT:?} uses {share:.2}% of a core"))
}
