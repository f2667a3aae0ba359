//! Memory follows the calls in flight. Each test has processes of its own, whose heaps are counted.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use allhands::op::Sum;
use allhands::{Communicator, Error};
use futures::future::join_all;
use tokio::net::TcpListener;

use crate::support::Program;
use crate::{keyed, load, shard};

/// How many finished keys a rank remembers. Until it has had that many, its memory of them grows.
const REMEMBERED_KEYS: usize = 65_536;

struct Counting;

static HEAP: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: both methods pass their arguments on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Waits until the heap has come down to `limit`, as it may take the engine a moment to free room.
async fn heap_settles_at(limit: usize) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while HEAP.load(Relaxed) > limit {
        assert!(Instant::now() < deadline, "the heap has {HEAP:?} bytes, not {limit}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Uses `count` keys, 500 at a time. Some rank drops every tenth handle unused.
async fn use_keys(world: &Communicator, name: &str, count: usize) {
    for batch in 0..count / 500 {
        let calls = (0..500).filter_map(|at| {
            let (keyed, is_dropped) = (world.keyed((name, batch, at)), at % 10 == 0);
            let call = (!is_dropped || at / 10 % world.size() != world.rank())
                .then(|| keyed.allreduce_one(at, Sum))?;
            Some(async move {
                match call.await {
                    Ok(sum) => assert!(!is_dropped && sum == at * world.size()),
                    Err(error) => assert!(is_dropped && matches!(error, Error::Cancelled { .. })),
                }
            })
        });
        join_all(calls).await;
    }
}

#[test]
fn a_hundred_thousand_keys_in_flight_are_right_and_leave_little() {
    let program = Program::new(async |world| {
        let before = HEAP.load(Relaxed);
        // A service is never without a call.
        let _idle = world.recv_any::<u8>(0);
        keyed::scrambled(world.clone(), 100_000).await.unwrap();
        heap_settles_at(before + (8 << 20)).await;
    });
    program.job(4, "shm").start().succeed();
}

#[test]
fn the_service_keeps_flat_memory_while_clients_hang_up() {
    let program = Program::new(async |world| {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(shard::serve(world.dup().await.unwrap(), listener));
        use_keys(&world, "warm-up", REMEMBERED_KEYS + 20_000).await;
        load::apply(address, 300, world.size()).await.unwrap();
        world.barrier().await.unwrap();
        let before = HEAP.load(Relaxed);
        // A leak of 16 bytes a key, or of 600 for each client that hangs up, would show.
        use_keys(&world, "more", 10_000).await;
        assert_eq!(load::apply(address, 3000, world.size()).await.unwrap().shards, world.size());
        world.barrier().await.unwrap();
        heap_settles_at(before + (160 << 10)).await;
        world.barrier().await.unwrap();
    });
    program.job(2, "shm").start().succeed();
}
