//! The async, request and blocking interfaces give the same, right results.

use allhands::op::Sum;
use allhands::{Communicator, Result, blocking, testing};

use crate::support::{DEADLINE, Program};

fn counts() -> &'static [usize] {
    if crate::is_quick() { &[0, 3, 20_001] } else { &[0, 1, 5, 1000, 20_001, 70_001] }
}

fn input(rank: usize, count: usize) -> Vec<u64> {
    (0..count).map(|at| (at as u64 + 1) << rank).collect()
}

fn sum(size: usize, count: usize) -> Vec<u64> {
    (0..count).map(|at| (at as u64 + 1) * ((1 << size) - 1)).collect()
}

fn gathered(size: usize, count: usize) -> Vec<u64> {
    (0..size).flat_map(|rank| input(rank, count)).collect()
}

async fn with_futures(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for &count in counts() {
        let (mine, root) = (input(rank, count), count % size);
        let (mut summed, mut copy, mut all) = (mine.clone(), mine.clone(), vec![0; count * size]);
        world.allreduce(&mut summed, Sum).await?;
        world.barrier().await?;
        futures::try_join!(world.bcast(&mut copy, root), world.allgather(&mine, &mut all))?;
        assert!(
            summed == sum(size, count)
                && copy == input(root, count)
                && all == gathered(size, count)
        );
    }
    Ok(())
}

async fn with_requests(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for &count in counts() {
        let (mine, root) = (input(rank, count), count % size);
        let summed = world.iallreduce(mine.clone(), Sum);
        let barrier = world.ibarrier();
        let copy = world.ibcast(mine.clone(), root);
        let total = world.spawn(|comm| async move { comm.allreduce_one(1, Sum).await });
        let all = world.iallgather(mine, vec![0; count * size]);
        // Neighbours await them in opposite orders.
        let (summed, all) = if rank % 2 == 0 {
            (summed.await?, all.await?)
        } else {
            let all = all.await?;
            (summed.await?, all)
        };
        assert!(
            summed == sum(size, count)
                && copy.await? == input(root, count)
                && all == gathered(size, count)
        );
        assert_eq!(total.await?, size);
        barrier.await?;
    }
    Ok(())
}

fn with_blocking(world: &blocking::Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for &count in counts() {
        let (mine, root) = (input(rank, count), count % size);
        let (mut summed, mut copy, mut all) = (vec![0; count], mine.clone(), vec![0; count * size]);
        let request = world.iallreduce(mine.clone(), Sum);
        world.allreduce_into(&mine, &mut summed, Sum)?;
        world.barrier()?;
        world.bcast(&mut copy, root)?;
        world.allgather(&mine, &mut all)?;
        assert!(
            summed == sum(size, count)
                && copy == input(root, count)
                && all == gathered(size, count)
        );
        assert!(request.wait()? == summed);
    }
    Ok(())
}

#[tokio::test]
async fn futures_and_requests_in_one_process() {
    for size in 1..=17 {
        let job = testing::run(size, |world| async move {
            with_futures(&world).await.unwrap();
            with_requests(&world).await.unwrap();
        });
        tokio::time::timeout(DEADLINE, job).await.unwrap();
    }
}

#[test]
fn blocking_in_one_process() {
    for size in 1..=17 {
        testing::run_blocking(size, |world| with_blocking(&world.with_timeout(DEADLINE)).unwrap());
    }
}

#[test]
fn all_three_on_processes() {
    let program = Program::new(async |world| {
        with_futures(&world).await.unwrap();
        with_requests(&world).await.unwrap();
        with_blocking(&world.blocking()).unwrap();
        world.close().await.unwrap();
    });
    program.passes_with(crate::process_counts());
}

#[tokio::test]
async fn elements_of_no_bytes_keep_their_counts() {
    /// Not `Pod`, so it is staged.
    #[derive(Clone, Copy, Debug, PartialEq, bytemuck::NoUninit, bytemuck::CheckedBitPattern)]
    #[repr(C)]
    struct Mark;

    let job = allhands::testing::run(3, |world| async move {
        let count = world.rank();
        let marks = world.allgatherv(&vec![Mark; count]).await.unwrap();
        assert!(marks.iter().eq([&[][..], &[Mark], &[Mark; 2]]));
        let mut units = allhands::Parts::default();
        for scale in [3, 1, 5] {
            world.allgatherv_into(&vec![(); scale * count], &mut units).await.unwrap();
            assert!(units.counts().eq([0, scale, 2 * scale]));
        }
        assert_eq!(
            world.scatterv(marks.as_slice(), &[0, 1, 2], 0).await.unwrap(),
            vec![Mark; count]
        );
    });
    tokio::time::timeout(DEADLINE, job).await.unwrap();
}
