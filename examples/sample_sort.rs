//! Sorts keys that are spread over all ranks: `allhands run -n 4 sample_sort`.
//!
//! Ranks pool regular samples of their keys, pick the same splitters from the pool, and send each
//! key to the rank whose range it falls in.

use allhands::op::Sum;
use allhands::{Communicator, Result};

const KEYS_PER_RANK: u64 = 50_000;
const SAMPLES_PER_RANK: usize = 64;

/// This rank's share of the sorted whole, in which lower ranks have the lower keys.
async fn sort(world: &Communicator, mut keys: Vec<u64>) -> Result<Vec<u64>> {
    keys.sort_unstable();
    let stride = keys.len().div_ceil(SAMPLES_PER_RANK).max(1);
    let samples: Vec<_> = keys.iter().copied().step_by(stride).collect();
    let mut pool = world.allgatherv(&samples).await?.into_vec();
    pool.sort_unstable();

    let size = world.size();
    let splitters: Vec<_> =
        (1..size).filter_map(|rank| pool.get(rank * pool.len() / size)).collect();
    let mut counts = vec![0; size];
    for key in &keys {
        counts[splitters.partition_point(|&splitter| splitter <= key)] += 1;
    }

    let mut mine = world.alltoallv(&keys, &counts).await?.into_vec();
    // The stable sort merges the sorted runs that arrived.
    mine.sort();
    Ok(mine)
}

/// A count and a checksum of all ranks' keys, which do not depend on where each key is.
async fn fingerprint(world: &Communicator, keys: &[u64]) -> Result<[u64; 2]> {
    let checksum = keys.iter().fold(0_u64, |sum, &key| sum.wrapping_add(scramble(key)));
    let mut fingerprint = [keys.len() as u64, checksum];
    world.allreduce(&mut fingerprint, Sum).await?;
    Ok(fingerprint)
}

fn scramble(number: u64) -> u64 {
    let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

#[tokio::main]
async fn main() -> Result<()> {
    let world = allhands::init().await?;
    let first = world.rank() as u64 * KEYS_PER_RANK;
    let keys: Vec<_> = (first..first + KEYS_PER_RANK).map(scramble).collect();
    let before = fingerprint(&world, &keys).await?;

    let sorted = sort(&world, keys).await?;

    let ends: Vec<_> = sorted.first().into_iter().chain(sorted.last()).copied().collect();
    assert!(sorted.is_sorted() && world.allgatherv(&ends).await?.into_vec().is_sorted());
    assert_eq!(fingerprint(&world, &sorted).await?, before);
    println!("rank {}: holds {} of {} keys, in order", world.rank(), sorted.len(), before[0]);
    world.close().await
}
