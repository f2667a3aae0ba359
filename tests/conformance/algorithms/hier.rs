//! The `hier` component, on even, uneven and interleaved hosts.

use allhands::testing::Job;
use allhands::{CallKind, Communicator};

use super::case::{Case, Operator};
use super::{CHUNK, cases};
use crate::support::hosts::Hosts;
use crate::support::{DEADLINE, Program};

const KINDS: [CallKind; 5] = [
    CallKind::Barrier,
    CallKind::Bcast,
    CallKind::Reduce,
    CallKind::Allreduce,
    CallKind::Allgather,
];

/// The host of each rank.
const PLACEMENTS: [&[u32]; 6] = [
    &[0, 0, 1],
    &[0, 0, 1, 1],
    &[0, 1, 0, 1, 0],
    &[7, 7, 7, 2, 2, 5, 5, 5, 5],
    &[0, 1, 1, 2, 1, 0, 2, 2],
    &[0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3],
];

fn has_hier(world: &Communicator) -> bool {
    world.chain()[0].name == "hier"
}

/// Checks every collective that `hier` serves, by a commutative and an ordered operator.
async fn check_all(world: &Communicator, edges: &[usize]) {
    assert!(has_hier(world));
    for case in KINDS.into_iter().flat_map(|kind| cases(kind, world.size(), edges)) {
        case.check(world, None).await;
        if matches!(case.kind, CallKind::Reduce | CallKind::Allreduce) {
            let operator =
                if case.operator == Operator::Sum { Operator::Ordered } else { Operator::Sum };
            Case { operator, ..case }.check(world, None).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_right_for_any_placement_and_every_root() {
    for hosts in PLACEMENTS {
        let job = Job::new(hosts.len()).hosts(|rank| hosts[rank]).chunk(CHUNK);
        // Around the start of rails, and around the longest reduction that a head holds.
        let edges = &[16, 16 * CHUNK];
        job.run(|world| async move { check_all(&world.with_timeout(DEADLINE), edges).await }).await;
    }
}

#[tokio::test]
async fn it_declines_one_host_and_one_rank_per_host() {
    for (ranks_per_host, serves) in [(1, false), (2, true), (4, false)] {
        let job = Job::new(4).hosts(|rank| rank as u32 / ranks_per_host);
        assert_eq!(job.run(|world| async move { has_hier(&world) }).await, [serves; 4]);
    }
}

#[test]
#[ignore = "needs root"]
fn it_is_right_on_two_hosts_made_of_namespaces() {
    let program = Program::new(async |world| check_all(&world, &[100_000]).await);
    let hosts = Hosts::new(2);
    for placement in [[0, 0, 0, 1, 1], [0, 1, 0, 1, 0]] {
        let job =
            program.job(placement.len(), "shm,tcp").under(|rank| hosts.prefix(placement[rank]));
        job.env("ALLHANDS_RENDEZVOUS", format!("{}:29500", Hosts::address(0))).start().succeed();
    }
}
