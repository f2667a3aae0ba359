//! Requests on `Buffer`s, which the device reads and writes in place.

use std::time::{Duration, Instant};

use allhands::{Buffer, Error};

use super::support::{DEADLINE, Program};
use super::*;

const BYTES: usize = 2 << 20;
const COUNT: usize = BYTES / size_of::<u32>();
/// More than the grants and counts of one call add up to, and less than any chunk.
const CONTROL_BYTES: usize = 2048;

fn filled(world: &Communicator, count: usize, first: usize) -> Buffer<u32> {
    let mut buffer = world.alloc(count).unwrap();
    buffer.iter_mut().zip(first as u32..).for_each(|(element, value)| *element = value);
    buffer
}

/// The bytes that this rank staged, gathered and placed during `request`.
async fn moved_by<T>(request: impl AsyncFnOnce() -> allhands::Result<T>) -> (T, [usize; 3]) {
    let read = || [Counter::Staged, Counter::Gathered, Counter::Placed].map(Counter::read);
    let (before, value, after) = (read(), request().await.unwrap(), read());
    (value, std::array::from_fn(|at| (after[at] - before[at]) as usize))
}

fn pinned_kibibytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmPin:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

async fn wait_until_pinned_is(kibibytes: usize) {
    let deadline = Instant::now() + DEADLINE;
    while pinned_kibibytes() != kibibytes {
        assert!(Instant::now() < deadline, "a dropped buffer is still registered");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn requests_on_buffers_copy_nothing_through_the_pool() {
    let program = Program::new(async |world| {
        let rank = world.rank();
        let data = filled(&world, COUNT, rank);
        let (data, [staged, gathered, placed]) =
            moved_by(async || world.ibcast(data, 1).await).await;
        assert!(data.iter().copied().eq(1..=COUNT as u32));
        assert!(
            staged < CONTROL_BYTES && (gathered, placed) == (0, rank * BYTES),
            "{staged} {gathered} {placed}"
        );

        let all = filled(&world, 2 * COUNT, 0);
        let (all, [staged, gathered, placed]) =
            moved_by(async || world.iallgather(data, all).await).await;
        assert!(all.chunks(COUNT).all(|block| block.iter().copied().eq(1..=COUNT as u32)));
        assert!(
            staged < CONTROL_BYTES && (gathered, placed) == (0, BYTES),
            "{staged} {gathered} {placed}"
        );

        // Operands are reduced where they arrive, and each sum goes from there to the peer's buffer.
        // Only a chunk that came while this rank slept has been set aside, and is staged instead.
        let data = filled(&world, COUNT, rank);
        let (data, [staged, gathered, placed]) =
            moved_by(async || world.iallreduce(data, Sum).await).await;
        assert!(data.iter().copied().eq((1..2 * COUNT as u32).step_by(2)));
        assert_eq!(
            (gathered, (staged + placed) / CONTROL_BYTES * CONTROL_BYTES),
            (BYTES / 2, BYTES / 2)
        );
    });
    program.job(2, "verbs").start().succeed();
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_buffer_is_registered_once_for_all_links_and_only_while_it_lives() {
    let program = Program::new(async |world| {
        checked_allreduce(&world, 8).await;
        let (idle, mut data) = (pinned_kibibytes(), filled(&world, COUNT, 0));
        for root in 0..world.size() {
            data = world.ibcast(data, root).await.unwrap();
        }
        assert_eq!(pinned_kibibytes(), idle + BYTES / 1024);
        drop(data);
        wait_until_pinned_is(idle).await;
        world.barrier().await.unwrap();
    });
    program.job(3, "verbs").start().succeed();
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn writes_to_the_buffer_of_a_failed_request_harm_nothing() {
    let program = Program::new(async |world| {
        checked_allreduce(&world, 8).await;
        let idle = pinned_kibibytes();
        for _ in 0..3 {
            let mut data = world.alloc::<u8>(32 << 20).unwrap();
            data.fill(0xff);
            world.barrier().await.unwrap();
            // The receiver gives up in the middle of the message, and its buffer is dropped.
            let patience = if world.rank() == 0 { DEADLINE } else { Duration::from_millis(200) };
            let outcome = world.with_timeout(patience).ibcast(data, 0).await;
            assert!(!matches!(outcome, Err(Error::PeerLost { .. })), "{:?}", outcome.err());
            let next = world.alloc::<u8>(BYTES).unwrap();
            checked_allreduce(&world, 1 << 18).await;
            assert!(next.iter().all(|&byte| byte == 0));
        }
        wait_until_pinned_is(idle).await;
        world.barrier().await.unwrap();
    });
    program.job(2, "verbs").start().succeed();
}
