//! `allhands info` and `allhands tune` on two hosts.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::Program;
use crate::support::hosts::Hosts;

/// Runs the command as two ranks on each of two hosts, and checks what rank 0 prints.
fn assert_prints(args: &[&str], pieces: &[&str]) {
    let program = Program::plain(|| {
        panic!("{}", Command::new(env!("CARGO_BIN_EXE_allhands")).args(args).exec())
    });
    let hosts = Hosts::new(2);
    let job = program.job(4, "shm,tcp").under(|rank| hosts.prefix(rank / 2));
    let job = job.env("ALLHANDS_RENDEZVOUS", format!("{}:29500", Hosts::address(0)));
    let output = &job.start().succeed()[0].output;
    for piece in pieces {
        assert!(output.contains(piece), "{piece:?} is not in\n{output}");
    }
}

#[test]
#[ignore = "needs root"]
fn info_shows_the_links_within_and_between_hosts() {
    let links = ["shm  2 pairs  among 0-1; among 2-3", "tcp  4 pairs  all others"];
    assert_prints(&["info"], &[links[0], links[1], "hier: heads"]);
}

#[test]
#[ignore = "needs root"]
fn tune_measures_the_teams_within_and_across_hosts_too() {
    let rules = ["bcast ranks 4 link tcp", "bcast ranks 2 link tcp", "bcast ranks 2 link shm"];
    assert_prints(&["tune", "--ops", "bcast", "--bytes", "8"], &rules);
}
