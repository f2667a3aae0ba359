//! Sums a vector over all ranks and checks the result: `allhands run -n 4 hello`.

use allhands::op::Sum;

#[tokio::main]
async fn main() -> allhands::Result<()> {
    let world = allhands::init().await?;
    let (rank, size) = (world.rank(), world.size());

    let mut data = vec![rank as f32 + 1.0; 100_000];
    world.allreduce(&mut data, Sum).await?;

    let expected = (size * (size + 1) / 2) as f32;
    assert!(data.iter().all(|&sum| sum == expected));
    println!("rank {rank} of {size}: the sum is {expected}");
    world.close().await
}
