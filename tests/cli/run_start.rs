//! What `allhands run` gives each rank, and what it refuses.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketType};

use crate::job::Job;

#[test]
fn ranks_learn_their_place() {
    let outcome = Job::run("-n 3", "echo $R of $ALLHANDS_SIZE").finish();
    assert_eq!(outcome.sorted_lines(), ["0 of 3", "1 of 3", "2 of 3"]);
}

#[test]
fn each_job_shares_a_fresh_secret() {
    let secret = || {
        let job = Job::run("-n 2", "echo $ALLHANDS_SECRET");
        let secret = job.line();
        assert_eq!(job.line(), secret);
        assert!(secret.len() >= 32, "{secret}");
        secret
    };
    assert_ne!(secret(), secret());
}

#[test]
fn the_port_is_reserved_for_a_listener_that_reuses_it() {
    let job = Job::run("-n 1", "echo $ALLHANDS_RENDEZVOUS; cat");
    let address: SocketAddr = job.line().parse().unwrap();
    assert!(address.ip().is_loopback());
    let plain = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    assert_eq!(net::bind(&plain, &address), Err(Errno::ADDRINUSE));
    TcpListener::bind(address).unwrap();
}

#[test]
fn arguments_after_the_program_pass_untouched() {
    let args = ["run", "-n", "1", "echo", "--tag", "--", "-n", "", "a  $b", "--help"];
    assert_eq!(Job::allhands(&args).finish().stdout, b"--tag -- -n  a  $b --help\n");
    assert_eq!(Job::allhands(&["run", "-n1", "echo", "--", "x"]).finish().stdout, b"-- x\n");
    let raw = Job::shell(r#""$ALLHANDS" run -n 1 printf %s "$(printf '\377')""#).finish();
    assert_eq!(raw.stdout, b"\xff");
}

#[test]
fn input_goes_to_rank_zero() {
    let mut job = Job::run("-n 3 --tag", "cat");
    job.stdin().write_all(b"one\ntwo\n").unwrap();
    assert_eq!(job.finish().stdout, b"[0] one\n[0] two\n");
}

#[test]
fn bad_input_is_named() {
    for (script, complaint) in [
        (r#""$ALLHANDS" run -n 0 true"#, "invalid value '0'"),
        (r#""$ALLHANDS" run -n -2 true"#, "invalid value '-2'"),
        (r#""$ALLHANDS" run -n 2"#, "<PROGRAM>"),
        (r#""$ALLHANDS" run -n 2 --tga true"#, "unexpected argument '--tga'"),
        (r#""$ALLHANDS" run -n 2 ./missing"#, r#"cannot start "./missing" as rank 0: No such"#),
        (r#"ulimit -n 64; "$ALLHANDS" run -n 25 echo"#, "need 66 file descriptors, but the limit"),
    ] {
        let outcome = Job::shell(script).finish();
        assert!(matches!(outcome.code, Some(1 | 2)), "{outcome:?}");
        assert!(outcome.stderr.contains(complaint) && outcome.stdout.is_empty(), "{outcome:?}");
    }
}

#[test]
fn the_most_ranks_that_the_limit_allows_do_start() {
    let outcome = Job::shell(r#"ulimit -n 64; "$ALLHANDS" run -n 24 echo"#).finish();
    assert_eq!(outcome.sorted_lines().len(), 24);
}
