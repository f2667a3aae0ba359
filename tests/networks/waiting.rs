//! What happens while ranks wait for each other.

use std::io::Write;
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use allhands::Config;

use crate::support::hosts::Hosts;
use crate::support::{DEADLINE, Program};
use crate::{across, sum, wait_to_be_told};

fn sums_when_told() -> Program {
    Program::plain(|| {
        wait_to_be_told();
        let world = allhands::blocking::init().unwrap();
        futures::executor::block_on(sum(world.as_async().clone()));
    })
}

#[test]
fn strays_at_the_rendezvous_are_dropped() {
    let mut job = sums_when_told().job(2, "").start();
    job.tell(0, "go");
    let (address, start) = (job.rendezvous(), Instant::now());
    while TcpStream::connect(address).is_err() {
        assert!(start.elapsed() < DEADLINE, "rank 0 never listened");
        sleep(Duration::from_millis(5));
    }
    let _strays = ["", "all", "GET / HTTP/1.1\r\n\r\n"].map(|text| {
        let mut stray = TcpStream::connect(address).unwrap();
        stray.write_all(text.as_bytes()).unwrap();
        stray
    });
    let other_job = Config::new().rank(1).size(2).rendezvous(address).secret("another job's");
    let refusal = other_job.connect_blocking().unwrap_err().to_string();
    assert!(refusal.contains("a different secret"), "{refusal}");
    job.tell(1, "go");
    job.succeed();
}

#[test]
#[ignore = "needs root"]
fn the_leaders_name_resolves_after_ten_seconds_and_it_starts_last() {
    let program = sums_when_told();
    let hosts = Hosts::new(2);
    let job = across(&program, &hosts, &[0, 1, 1]).env("ALLHANDS_RENDEZVOUS", "leader:29500");
    let mut job = job.start();
    job.expect_from_all("waiting");
    (1..3).for_each(|rank| job.tell(rank, "go"));
    sleep(Duration::from_secs(10));
    hosts.shell(1, &format!("echo {} leader >>/etc/hosts", Hosts::address(0)));
    job.tell(0, "go");
    job.succeed();
}

#[test]
#[ignore = "needs root"]
fn at_the_deadline_every_rank_lists_the_missing() {
    let program = sums_when_told();
    let hosts = Hosts::new(2);
    let job = || across(&program, &hosts, &[0, 1]).env("ALLHANDS_STARTUP_TIMEOUT", "3s");
    let mut short = job().env("ALLHANDS_SIZE", 4).start();
    short.expect_from_all("waiting");
    short.tell_all("go");
    short.fail_with("waiting for ranks 2, 3");

    let mut nameless = job().env("ALLHANDS_RENDEZVOUS", "leader:29500").start();
    nameless.tell_all("go");
    nameless.expect_line(0, "waiting for rank 1");
    nameless.expect_line(1, "waiting for rank 0: failed to lookup address");
}
