//! `SIGKILL` at random moments, with recovery after each.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use allhands::{Communicator, Result};
use fastrand::Rng;
use rustix::process::Signal;

use crate::support::{Program, Running, transports};
use crate::{checked_sum, lost_rank, setting};

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap()
}

/// Sums in a loop. After each loss it names the lost rank and shrinks, until it is alone.
async fn sums_and_shrinks(mut comm: Communicator, counts: &[usize]) {
    while comm.size() > 1 {
        checked_sum(&comm, 1).await.unwrap();
        println!("summing among {:?}", comm.world_ranks());
        let summing = async {
            for &count in counts.iter().cycle() {
                checked_sum(&comm, count).await?;
            }
            Result::Ok(())
        };
        let lost = comm.world_ranks()[lost_rank(summing.await)];
        println!("lost {lost} at {}", now().as_micros());
        comm = comm.shrink().await.unwrap();
    }
    checked_sum(&comm, 1).await.unwrap();
}

/// Kills `victim` once all are summing, and returns how long the last survivor took to name it.
fn kill(job: &mut Running, alive: &mut Vec<usize>, victim: usize, after: Duration) -> Duration {
    for &rank in &*alive {
        assert_eq!(job.expect_line(rank, "summing among"), format!("{alive:?}"));
    }
    std::thread::sleep(after);
    let killed = now();
    job.signal(victim, Signal::KILL);
    alive.retain(|&rank| rank != victim);
    let delay = |&rank| {
        let report = job.expect_line(rank, "lost ");
        let time = report.strip_prefix(&format!("{victim} at "));
        let time = time.unwrap_or_else(|| panic!("{victim} was killed\n{}", job.report()));
        Duration::from_micros(time.parse().unwrap()).saturating_sub(killed)
    };
    alive.iter().map(delay).max().unwrap()
}

#[test]
fn every_survivor_of_large_sums_names_the_killed_rank() {
    let program = Program::new(async |world| sums_and_shrinks(world, &[1 << 17]).await);
    for transport in transports() {
        let mut job = program.job(4, &transport).start();
        let delay = kill(&mut job, &mut vec![0, 1, 2, 3], 2, Duration::from_millis(30));
        println!("{transport}: all named it within {delay:?}");
    }
}

#[test]
fn two_hundred_kills_on_each_link() {
    const SIZE: usize = 6;
    let program = Program::new(async |world| sums_and_shrinks(world, &[1, 500, 9000]).await);
    let mut random = Rng::with_seed(1);
    for transport in transports() {
        let mut delays = Vec::new();
        while delays.len() < 200 {
            let (mut job, mut alive) =
                (program.job(SIZE, &transport).start(), Vec::from_iter(0..SIZE));
            while alive.len() > 1 {
                let (victim, after) = (alive[random.usize(..alive.len())], random.u64(..3000));
                delays.push(kill(&mut job, &mut alive, victim, Duration::from_micros(after)));
            }
            assert!(job.wait(alive[0]).status.success(), "{}", job.report());
        }
        delays.sort();
        let (median, longest) = (delays[delays.len() / 2], delays[delays.len() - 1]);
        println!("{transport}: {} kills, median {median:?}, longest {longest:?}", delays.len());
    }
}

/// The ranks do nothing but agree and shrink, so that is where the kills land.
#[test]
fn kills_during_recovery_leave_one_history() {
    let program = Program::new(async |mut comm| {
        for round in 0.. {
            let answer = comm.agree(round % 8 != comm.world_ranks()[comm.rank()]).await.unwrap();
            comm = comm.shrink().await.unwrap();
            println!("round {round}: {answer} among {:?}", comm.world_ranks());
            if comm.size() <= 2 {
                break;
            }
        }
    });
    let mut random = Rng::with_seed(1);
    for transport in transports() {
        for _ in 0..setting("ALLHANDS_TEST_JOBS", 5) {
            let (mut job, mut ranks) = (program.job(6, &transport).start(), Vec::from_iter(0..6));
            job.expect_from_all("round 0");
            random.shuffle(&mut ranks);
            for &victim in &ranks[2..] {
                std::thread::sleep(Duration::from_micros(random.u64(..5000)));
                job.signal(victim, Signal::KILL);
            }
            let endings = job.finish();
            let history = |rank: usize| {
                endings[rank].output.lines().filter(|line| line.ends_with(']')).collect::<Vec<_>>()
            };
            // Even a rank that was killed later has decided as the survivors did.
            let is_uniform = (0..6).all(|rank| history(ranks[0]).starts_with(&history(rank)));
            let have_survived = ranks[..2].iter().all(|&rank| endings[rank].status.success());
            assert!(is_uniform && have_survived, "{}", job.report());
        }
    }
}
