//! Code that survives the loss of a rank, and tests that lose one: `cargo test --examples`.

use allhands::op::Sum;
use allhands::{Communicator, Error, Result};

/// The sum of `count` over the ranks that are alive. `world` is replaced if some are not.
async fn total(world: &mut Communicator, count: u64) -> Result<u64> {
    loop {
        let attempt = match world.allreduce_one(count, Sum).await {
            Ok(sum) => Some(sum),
            Err(Error::PeerLost { .. } | Error::Cancelled { .. }) => None,
            Err(error) => return Err(error),
        };
        // A loss can fail the call on only some ranks, and all must retry together.
        match (world.agree(attempt.is_some()).await?, attempt) {
            (true, Some(sum)) => return Ok(sum),
            _ => *world = world.shrink().await?,
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut world = allhands::init().await?;
    let sum = total(&mut world, 10).await?;
    assert_eq!(sum, 10 * world.size() as u64);
    println!("rank {}: the total over {} ranks is {sum}", world.rank(), world.size());
    world.close().await
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use allhands::testing;

    use super::total;

    #[tokio::test(start_paused = true)]
    async fn the_survivors_agree_whichever_rank_is_killed() {
        for victim in 0..4 {
            let totals = testing::run(4, |mut world| async move {
                if world.rank() == victim {
                    // The others are in the call by now.
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    testing::kill(&world);
                }
                let own_bit = 1 << world.rank();
                total(&mut world, own_bit).await.ok()
            });
            for (rank, total) in totals.await.into_iter().enumerate() {
                assert_eq!(total, (rank != victim).then_some(0b1111 - (1 << victim)));
            }
        }
    }
}
