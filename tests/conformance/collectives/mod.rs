//! Each collective against a sequential reference, through each interface.

use allhands::{Communicator, Config, blocking, testing};
use futures::FutureExt;

use crate::support::{DEADLINE, Program};

/// Makes a call through whichever interface the [`World`] has, and unwraps its result.
macro_rules! call {
    ($world:ident.$method:ident($($argument:expr),*)) => {
        match &$world.interface {
            super::Interface::Async(world) => world.$method($($argument),*).await.unwrap(),
            super::Interface::Blocking(world) => world.$method($($argument),*).unwrap(),
        }
    };
}

mod movement;
mod reductions;

enum Interface {
    Async(Communicator),
    Blocking(blocking::Communicator),
}

struct World {
    interface: Interface,
    rank: usize,
    size: usize,
}

/// Bits that differ for each rank and index.
fn noise(rank: usize, at: usize) -> u64 {
    ((rank as u64) << 32 | (at as u64 + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16
}

/// Lengths of up to twice `count` for each pair of ranks, among them zero.
fn uneven(count: usize, from: usize, to: usize) -> usize {
    (from + 2 * to + 1) % 5 * count / 2
}

/// Each rank is the root for some count and size.
fn root_for(count: usize, size: usize) -> usize {
    (count + size / 2) % size
}

async fn check(world: &World, counts: &[usize]) {
    for &count in counts {
        let root = root_for(count, world.size);
        movement::check(world, count, root).await;
        reductions::check(world, count, root).await;
    }
}

impl World {
    fn of(world: &Communicator) -> Self {
        let interface = Interface::Async(world.with_timeout(DEADLINE));
        Self { interface, rank: world.rank(), size: world.size() }
    }
}

async fn with_futures(world: Communicator, counts: &[usize]) {
    check(&World::of(&world), counts).await;
}

async fn with_spawn(world: Communicator, counts: &'static [usize]) {
    world.spawn(|comm| with_futures(comm, counts).map(Ok)).await.unwrap();
}

fn with_blocking(world: blocking::Communicator, counts: &[usize]) {
    let interface = Interface::Blocking(world.with_timeout(DEADLINE));
    let world = World { interface, ..World::of(world.as_async()) };
    check(&world, counts).now_or_never().expect("blocking calls never yield");
}

#[tokio::test]
async fn futures_in_one_process() {
    for size in 1..=17 {
        testing::run(size, |world| with_futures(world, &[0, 1, 8])).await;
    }
}

#[tokio::test]
async fn futures_on_messages_of_many_chunks() {
    for size in [2, 3, 4, 7] {
        testing::Job::new(size).chunk(64).run(|world| with_futures(world, &[21, 22, 101])).await;
    }
}

/// The lengths of the v-forms are probed up to 17 ranks, and else announced.
#[tokio::test]
async fn long_parts_on_either_side_of_probing() {
    let config = |rules| Config::new().tune(rules);
    let direct = "allgather = direct; alltoall = direct";
    for (size, rules) in [(17, direct), (18, direct), (3, "allgather = ring; alltoall = pairwise")]
    {
        let job = testing::Job::new(size).chunk(64).config(config(rules));
        job.run(|world| async move {
            for count in [1, 20] {
                movement::check(&World::of(&world), count, 1).await;
            }
            movement::reusing(&World::of(&world), noise).await;
        })
        .await;
    }
}

#[tokio::test]
async fn spawned_in_one_process() {
    for size in 1..=17 {
        testing::run(size, |world| with_spawn(world, &[2])).await;
    }
}

#[test]
fn blocking_in_one_process() {
    for size in 1..=17 {
        testing::run_blocking(size, |world| with_blocking(world, &[3]));
    }
}

#[tokio::test]
async fn every_root() {
    for size in 1..=9 {
        let job = testing::run(size, |world| async move {
            let world = World::of(&world);
            for root in 0..size {
                movement::rooted(&world, 5, root, noise).await;
                reductions::in_rank_order(&world, 5, root).await;
            }
        });
        job.await;
    }
}

#[tokio::test]
async fn parts_that_are_used_again() {
    for size in 1..=5 {
        let job = testing::run(size, |world| async move {
            let world = World::of(&world);
            movement::reusing(&world, noise).await;
            movement::reusing(&world, |rank, at| noise(rank, at).is_multiple_of(3)).await;
        });
        job.await;
    }
}

#[tokio::test]
async fn every_operator_on_every_type() {
    for size in [1, 2, 5] {
        let job = testing::run(size, |world| async move {
            reductions::built_in(&World::of(&world), 9, size - 1).await;
        });
        job.await;
    }
}

#[test]
fn all_three_on_processes() {
    let program = Program::new(async |world| {
        with_futures(world.clone(), &[0, 1]).await;
        with_spawn(world.clone(), &[5]).await;
        with_blocking(world.blocking(), &[30]);
        if world.size() <= 3 && !crate::is_quick() {
            with_futures(world.clone(), &[12_001]).await;
        }
        world.close().await.unwrap();
    });
    program.passes_with(crate::process_counts());
}
