//! Ranks without a device, or with little locked memory.

use rustix::process::{Resource, Rlimit, setrlimit};

use super::support::{Launch, Program};
use super::*;

/// Hides the devices from one rank, as a container does that was not given them.
fn without_device(job: Launch, deprived: usize) -> Launch {
    let hide = r#"mount -t tmpfs tmpfs /dev/infiniband && exec "$@""#;
    let prefix = ["unshare", "--mount", "--propagation=unchanged", "sh", "-c", hide, "sh"];
    job.under(|rank| if rank == deprived { prefix.map(String::from).into() } else { Vec::new() })
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_rank_without_a_device_is_reached_over_tcp_if_that_is_allowed() {
    let program = Program::plain(|| report_allreduce(Config::new(), 1 << 16));
    let reason = "on rank 1, this host has no RDMA device";
    assert_fell_back(without_device(program.job(2, "verbs,tcp"), 1), reason);
    let words = ["rank 1", "no RDMA device", "/dev/infiniband", "ALLHANDS_TRANSPORTS"];
    assert_outcomes(without_device(program.job(2, "verbs"), 1), &words);
    assert_outcomes(without_device(program.job(2, "shm,verbs,tcp"), 1), &["no RDMA"]);
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_setting_that_matches_nothing_is_named_once_by_each_rank() {
    let program = Program::plain(|| report_allreduce(Config::new(), 8));
    let job = program.job(4, "verbs,tcp").env("ALLHANDS_VERBS_DEVICE", "mlx5_0");
    assert_fell_back(job, "ALLHANDS_VERBS_DEVICE is \"mlx5_0\", but there is only rxe0 port 1");
    let job = program.job(2, "verbs").env("ALLHANDS_VERBS_GID_INDEX", 77);
    assert_outcomes(job, &["ALLHANDS_VERBS_GID_INDEX is 77"]);
}

/// Ranks that have a memlock limit of `ALLHANDS_TEST_MEMLOCK` KiB, and no privilege to exceed it.
fn limited(program: &Program, transports: &str, kibibytes: u64) -> Launch {
    let prefix = ["setpriv", "--bounding-set=-ipc_lock"].map(String::from);
    program.job(2, transports).env("ALLHANDS_TEST_MEMLOCK", kibibytes).under(|_| prefix.to_vec())
}

fn limited_allreduce(bytes: usize) -> Program {
    Program::plain(|| {
        let kibibytes: u64 = std::env::var("ALLHANDS_TEST_MEMLOCK").unwrap().parse().unwrap();
        let limit = Some(kibibytes << 10);
        setrlimit(Resource::Memlock, Rlimit { current: limit, maximum: limit }).unwrap();
        report_allreduce(Config::new(), bytes);
    })
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_large_allreduce_goes_in_pieces_or_over_tcp_under_a_memlock_limit() {
    let program = limited_allreduce(64 << 20);
    assert_used_rdma(limited(&program, "verbs", 8 << 10));
    assert_fell_back(limited(&program, "verbs,tcp", 64), "the memlock limit is 64 KiB");
    assert_outcomes(limited(&program, "verbs", 64), &["the memlock limit is 64 KiB", "ulimit -l"]);
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn the_smallest_rings_carry_an_allreduce() {
    assert_used_rdma(limited(&limited_allreduce(1 << 20), "verbs", 96));
}
