//! Thousands of ranks on one thread.

use std::sync::LazyLock;
use std::time::Duration;

use allhands::op::Sum;
use allhands::testing::{Model, Sim};
use tokio::time::Instant;

use crate::job;

const SIZE: usize = 4096;
static RANKS: LazyLock<Vec<u16>> = LazyLock::new(|| (0..SIZE as u16).collect());

#[tokio::test(start_paused = true)]
async fn four_thousand_ranks_are_right_on_few_links() {
    let job = job(SIZE, "").sim(&Sim::new(Model::default()));
    let barriers = job.run(|world| async move {
        let rank = world.rank();
        assert_eq!(
            world.allreduce_one(rank as u64, Sum).await.unwrap(),
            (SIZE * (SIZE - 1) / 2) as u64
        );
        if rank % 61 == 0 {
            assert!(world.stats().peers.len() <= SIZE.ilog2() as usize);
        }
        // No rank opens further links before all have counted theirs.
        world.allreduce_one(0, Sum).await.unwrap();

        let mut data = [rank as u32; 3];
        world.bcast(&mut data, 1234).await.unwrap();
        assert_eq!(data, [1234; 3]);

        let mut all = vec![0; SIZE];
        world.allgather(&[rank as u16], &mut all).await.unwrap();
        assert!(all == *RANKS);

        if rank == 77 {
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
        let entered = Instant::now();
        world.barrier().await.unwrap();
        (entered, Instant::now())
    });
    let (entered, left): (Vec<_>, Vec<_>) = barriers.await.into_iter().unzip();
    assert!(entered.iter().max() <= left.iter().min());
}
