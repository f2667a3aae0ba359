//! Buffers that are large enough to be written past the cache.

use allhands::testing;

use crate::support::DEADLINE;

const MIB: usize = 1 << 20;

#[tokio::test]
async fn blocks_that_outgrow_the_cache_arrive_whole() {
    let length = if crate::is_quick() { MIB + 5 } else { 9 * MIB + 5 };
    let block = |seed: u8| Vec::from_iter(seed..251).repeat(length / 240)[..length].to_vec();
    let blocks = &[block(0), block(1)].concat();
    let job = testing::run(2, |world| {
        let (blocks, own) = (blocks.clone(), block(world.rank() as u8));
        async move {
            let [mut gathered, mut everywhere, mut traded] = [(); 3].map(|()| vec![0; 2 * length]);
            let mut dealt = vec![0; length];
            world.gather(&own, &mut gathered, 1).await.unwrap();
            world.allgather(&own, &mut everywhere).await.unwrap();
            world.alltoall(&blocks, &mut traded).await.unwrap();
            world.scatter(&blocks, &mut dealt, 0).await.unwrap();
            assert!(everywhere == blocks && (world.rank() == 0 || gathered == blocks));
            assert!(dealt == own && traded == own.repeat(2));
        }
    });
    tokio::time::timeout(DEADLINE, job).await.unwrap();
}
