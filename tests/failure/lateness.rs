//! Ranks that are late, frozen, slow or cut off.

use std::time::{Duration, Instant};

use allhands::{Error, testing};
use rustix::process::Signal;

use crate::support::hosts::Hosts;
use crate::support::{Program, transports};
use crate::{checked_sum, in_process, late_ranks, lost_rank, wait_to_be_told};

const TIMEOUT: Duration = Duration::from_secs(2);

#[test]
fn a_warning_and_then_a_timeout_name_the_rank_that_never_came() {
    let program = Program::new(async |world| {
        checked_sum(&world, 7).await.unwrap();
        if world.rank() == 5 {
            wait_to_be_told();
        } else {
            let outcome = world.with_deadline(Instant::now() + TIMEOUT).barrier().await;
            println!("{}", outcome.as_ref().unwrap_err());
            assert_eq!(late_ranks(outcome), [5]);
        }
        assert!(world.agree(true).await.unwrap());
    });
    for transport in transports() {
        let mut job = program.job(8, &transport).env("ALLHANDS_STALL_WARNING", "1s").start();
        for rank in (0..8).filter(|&rank| rank != 5) {
            assert!(job.expect_line(rank, "timed out").ends_with("allreduce(7 x u64, Sum)"));
        }
        job.tell(5, "go on");
        let output = job.succeed().remove(0).output;
        let warnings: Vec<_> =
            output.lines().filter(|line| line.contains("barrier() has")).collect();
        assert!(matches!(warnings[..], [warning] if warning.ends_with("for rank 5")), "{output}");
    }
}

#[test]
fn a_frozen_rank_is_late_but_not_lost() {
    let program = Program::new(async |world| {
        world.barrier().await.unwrap();
        println!("summing");
        let failure = loop {
            if let failure @ Err(_) = checked_sum(&world, 9000).await {
                break failure;
            }
        };
        if world.rank() != 2 {
            // A rank that has timed out first is by then late for the next call.
            assert!(late_ranks(failure).contains(&2));
            println!("timed out");
            wait_to_be_told();
        }
        assert!(world.with_timeout(crate::support::DEADLINE).agree(true).await.unwrap());
        checked_sum(&world, 9000).await.unwrap();
    });
    for transport in transports() {
        let job = program.job(4, &transport).env("ALLHANDS_LOST_AFTER", "2s");
        let mut job = job.env("ALLHANDS_TIMEOUT", "3s").start();
        job.expect_from_all("summing");
        job.signal(2, Signal::STOP);
        [0, 1, 3].into_iter().for_each(|rank| drop(job.expect_line(rank, "timed out")));
        job.signal(2, Signal::CONT);
        job.tell_all("go on");
        job.succeed();
    }
}

#[test]
fn a_long_wait_uses_no_cpu_and_lets_timers_run() {
    /// The time that this process has run for, in hundredths of a second.
    fn cpu_time() -> u64 {
        let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }
    let program = Program::new(async |world| {
        if world.rank() == 1 {
            wait_to_be_told();
            return world.barrier().await.unwrap();
        }
        let before = cpu_time();
        let ticking = async {
            for _ in 0..100 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            println!("used {}", cpu_time() - before);
        };
        tokio::join!(world.barrier(), ticking).0.unwrap();
    });
    for transport in transports() {
        let mut job = program.job(2, &transport).start();
        assert!(job.expect_line(0, "used").parse::<u64>().unwrap() < 20, "{}", job.report());
        job.tell(1, "go on");
        job.succeed();
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_never_polled_times_out_its_peers_after_half_an_hour() {
    let began = tokio::time::Instant::now();
    testing::run(3, |world| async move {
        let call = world.barrier();
        match world.rank() {
            1 => tokio::time::sleep(Duration::from_secs(31 * 60)).await,
            _ => {
                assert_eq!(late_ranks(call.await), [1]);
                assert_eq!(began.elapsed().as_secs(), 30 * 60);
            }
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_rank_that_is_held_up_in_an_earlier_call_is_not_named() {
    in_process(3, |world| async move {
        let (rank, signature) = (world.rank(), allhands::Signature::custom("pass on"));
        match rank {
            0 => tokio::time::sleep(2 * TIMEOUT).await,
            1 => drop(world.collective(signature, async |ctx| ctx.recv(0, &mut [0]).await).await),
            _ => {
                world.collective(signature, async |_| Ok(())).await.unwrap();
                assert_eq!(late_ranks(world.with_timeout(TIMEOUT).barrier().await), [0]);
            }
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_fast_sender_waits_for_a_slow_receiver() {
    let sent = in_process(2, |world| async move {
        if world.rank() == 1 {
            tokio::time::sleep(Duration::from_secs(2)).await;
            return testing::holdings(&world).set_aside;
        }
        let (world, mut sent) = (world.with_timeout(Duration::from_secs(1)), 0);
        while world.bcast(&mut [0_u8; 4096], 0).await.is_ok() {
            sent += 4096;
        }
        sent
    });
    assert!(sent.await.iter().all(|bytes| (1 << 20..5 << 20).contains(bytes)));
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn each_side_of_a_partition_loses_the_other() {
    let program = Program::new(async |world| {
        checked_sum(&world, 1).await.unwrap();
        println!("summing");
        let failure: Result<(), Error> = loop {
            if let failure @ Err(_) = checked_sum(&world, 9000).await {
                break failure;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        };
        let side = world.rank() / 2;
        assert_eq!(lost_rank(failure) / 2, 1 - side);
        println!("cut off");
        let half = world.shrink().await.unwrap();
        assert_eq!(half.world_ranks(), [2 * side, 2 * side + 1]);
        checked_sum(&half, 9000).await.unwrap();
    });
    let hosts = Hosts::new(2);
    let job = program.job(4, "").env("ALLHANDS_RENDEZVOUS", "host0:29500");
    let job = job.env("ALLHANDS_LOST_AFTER", crate::setting("ALLHANDS_TEST_LOST_AFTER", 2));
    let mut job = job.under(|rank| hosts.prefix(rank / 2)).start();
    job.expect_from_all("summing");
    let chain = "type filter hook prerouting priority 0; iif eth0 drop;";
    for host in 0..2 {
        hosts.shell(host, &format!("nft 'table inet test {{ chain arriving {{ {chain} }}; }}'"));
    }
    let cut = Instant::now();
    job.expect_from_all("cut off");
    println!("all had an error after {:?}", cut.elapsed());
    job.succeed();
}
