//! C programs under the preloaded library.

use std::process::Command;
use std::sync::LazyLock;

use crate::{Ended, MPICC, built, launch};

static DIFFERENTIAL: LazyLock<String> = LazyLock::new(|| compile("differential"));
static SCENARIOS: LazyLock<String> = LazyLock::new(|| compile("scenarios"));

fn compile(name: &str) -> String {
    let source = format!("{}/tests/programs/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let program = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    let flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-pthread"];
    let status = Command::new(MPICC).args(flags).args([&source, "-o", &program]).status().unwrap();
    assert!(status.success());
    program
}

fn preloaded(words: &[&str]) -> Vec<String> {
    let preload = format!("LD_PRELOAD={}", built("liballhands_mpi.so"));
    [&preload, "ALLHANDS_MPI_REPORT=1"].iter().chain(words).map(|&word| word.into()).collect()
}

fn scenario(name: &str, ranks: usize) -> Ended {
    launch(&vec![preloaded(&[&SCENARIOS, name]); ranks])
}

impl Ended {
    /// How many calls rank 0 reports as taken, and as passed on.
    fn calls(&self) -> (usize, usize) {
        let counts = |line: &str| {
            let (_, counts) = line.strip_prefix("allhands-mpi: rank 0: ")?.split_once(": ")?;
            let (taken, passed) = counts.strip_suffix(" passed on")?.split_once(" taken, ")?;
            Some((taken.parse::<usize>().ok()?, passed.parse::<usize>().ok()?))
        };
        self.stderr.lines().filter_map(counts).fold((0, 0), |sum, (a, b)| (sum.0 + a, sum.1 + b))
    }

    /// What was printed beside the report.
    fn notices(&self) -> Vec<&str> {
        let is_notice = |line: &&str| line.starts_with("allhands") && !line.ends_with("passed on");
        self.stderr.lines().filter(is_notice).collect()
    }
}

#[test]
fn results_match_those_of_the_mpi() {
    for (ranks, cases) in [(2, 1200), (3, 150), (5, 100)] {
        let command = preloaded(&[&DIFFERENTIAL, &ranks.to_string(), &cases.to_string()]);
        let job = launch(&vec![command; ranks]).well();
        let taken: usize = job.stdout.trim().parse().unwrap();
        assert!(taken > cases / 2);
        assert_eq!(job.calls(), (taken, cases - taken));
        assert_eq!(job.notices(), [""; 0]);
    }
}

#[test]
fn a_pending_send_completes_across_a_barrier() {
    assert_eq!(scenario("pending_send", 2).well().calls(), (2, 0));
}

#[test]
fn inputs_may_be_read_only() {
    for ranks in [3, 5] {
        assert_eq!(scenario("read_only_inputs", ranks).well().calls(), (2, 0));
    }
}

#[test]
fn buffers_may_overlap_be_absolute_or_have_padding() {
    assert_eq!(scenario("odd_buffers", 2).well().calls(), (4, 0));
}

#[test]
fn what_allhands_lacks_is_passed_on() {
    assert_eq!(scenario("passed_on", 2).well().calls(), (0, 5));
}

#[test]
fn errors_reach_the_handler() {
    let job = scenario("errors", 2).well();
    assert_eq!(job.calls(), (3, 4));
    assert!(job.stderr.contains("MPI_Allreduce: mismatched calls"), "{}", job.stderr);
}

#[test]
fn errors_are_fatal_by_default() {
    assert!(!scenario("fatal_mismatch", 2).is_success);
}

#[test]
fn communicators_share_an_engine_and_may_be_used_while_they_are_freed() {
    assert_eq!(scenario("lifetimes", 2).well().calls(), (22, 40));
}

#[test]
fn threads_use_communicators_at_once() {
    assert_eq!(scenario("threads", 2).well().calls(), (1200, 0));
}

#[test]
fn a_failed_set_up_on_one_rank_sends_all_to_the_mpi_with_one_notice() {
    for (setting, reason) in [
        ("ALLHANDS_TIMEOUT=soon", "on rank 1, ALLHANDS_TIMEOUT is \"soon\""),
        ("ALLHANDS_TUNE=allreduce=ring", "ALLHANDS_TUNE"),
    ] {
        let commands =
            [preloaded(&[&SCENARIOS, "sums"]), preloaded(&[setting, &SCENARIOS, "sums"])];
        let job = launch(&commands).well();
        assert_eq!(job.calls(), (0, 3));
        assert!(matches!(job.notices()[..], [one] if one.contains(reason)), "{}", job.stderr);
    }
}

#[test]
fn tcp_is_left_to_the_mpi() {
    let job = launch(&vec![preloaded(&["ALLHANDS_TRANSPORTS=tcp", &SCENARIOS, "sums"]); 2]).well();
    assert_eq!((job.calls(), job.notices()), ((0, 3), vec![]));
}

#[test]
fn the_variables_of_another_job_are_ignored() {
    let stale = ["ALLHANDS_RANK=9", "ALLHANDS_SIZE=4", "ALLHANDS_RENDEZVOUS=127.0.0.1:1"];
    let command = preloaded(&[&stale[..], &[&SCENARIOS, "sums"]].concat());
    assert_eq!(launch(&vec![command; 2]).well().calls(), (3, 0));
}

#[test]
fn nothing_is_printed_unless_asked_for() {
    let job = launch(&vec![preloaded(&["ALLHANDS_MPI_REPORT=", &SCENARIOS, "sums"]); 2]).well();
    assert!(!job.stderr.contains("allhands"), "{}", job.stderr);
}
