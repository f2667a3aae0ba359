//! `allhands info`.

use crate::job::Job;

/// What a shell script prints, with each run of spaces as one.
fn report(script: &str) -> String {
    let outcome = Job::shell(script).finish();
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    let lines = str::from_utf8(&outcome.stdout).unwrap().lines();
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

fn assert_has(report: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(report.contains(piece), "{piece:?} is not in\n{report}");
    }
}

#[test]
fn alone_it_shows_the_build_the_settings_and_the_host() {
    let report = report("ALLHANDS_TIMEOUT=90s ALLHANDS_SECRET=swordfish $ALLHANDS info");
    assert_has(
        &report,
        &[
            concat!("allhands ", env!("CARGO_PKG_VERSION")),
            "ALLHANDS_TIMEOUT environment 90s\n",
            "ALLHANDS_LOST_AFTER default 10s\n",
            "ALLHANDS_TUNE unset\n",
            "Launcher\nnone\n",
            "lo 127.0.0.1\n",
            "RDMA\n",
            "for 2 ranks on one host, over shm\ntuned priority 30\nbasic priority 0\n",
        ],
    );
    assert!(!report.contains("swordfish") && !report.contains("Links"), "{report}");
}

#[test]
fn it_shows_the_algorithm_for_a_supposed_call() {
    let rules = "ALLHANDS_TUNE='allreduce ranks 6 link tcp bytes 1M+ = ring, allreduce = tree'";
    let ask =
        |options| report(&format!("{rules} $ALLHANDS info --op Allreduce --bytes 1k,1M {options}"));
    assert!(
        ask("--ranks 6 --link tcp").ends_with("bytes 1k 1M\nallreduce tuned: tree tuned: ring\n")
    );
    assert!(ask("--ranks 6").ends_with("allreduce tuned: tree tuned: tree\n"));
    assert_has(&ask("--ranks 128 --hosts 16"), &["on 16 hosts, over tcp\nhier priority "]);
}

#[test]
fn in_a_job_rank_0_says_which_link_each_pair_has() {
    let ranks = "[ $ALLHANDS_RANK = 3 ] && export ALLHANDS_TRANSPORTS=tcp; exec $ALLHANDS info";
    let report = report(&format!("$ALLHANDS run -n 5 sh -c '{ranks}'"));
    assert_has(
        &report,
        &[
            "5 ranks on 1 host: checked 10 of 10 pairs\n",
            "shm 6 pairs among 0-2,4\ntcp 4 pairs all others\n",
            "for 5 ranks on one host, over tcp",
        ],
    );
    assert_eq!(report.matches("Settings").count(), 1);
}

#[test]
fn a_job_that_cannot_start_still_shows_the_host() {
    let outcome = Job::shell("PMI_FD=none $ALLHANDS info").finish();
    assert_eq!(outcome.code, Some(1));
    assert_has(str::from_utf8(&outcome.stdout).unwrap(), &["Launcher\n  PMI-1"]);
    assert_has(&outcome.stderr, &["PMI_SIZE is not set"]);
}

#[test]
fn an_unknown_name_is_an_error_that_lists_the_known_ones() {
    for (script, expected) in [
        ("$ALLHANDS info --op allredoos", "expected one of barrier, bcast, reduce, allreduce"),
        ("$ALLHANDS info --link udp", "expected one of local, shm, verbs, tcp, sim"),
        ("$ALLHANDS info --ranks 2 --hosts 3", "3 hosts: expected at most the 2 ranks"),
        ("ALLHANDS_COMPONENTS=tunde $ALLHANDS info", "expected one of basic, hier, tuned"),
        ("ALLHANDS_TUNE=bcast=ring $ALLHANDS info", "expected an algorithm of bcast (knomial, "),
    ] {
        let outcome = Job::shell(script).finish();
        assert_ne!(outcome.code, Some(0), "{script}");
        assert_has(&outcome.stderr, &[expected]);
    }
}
