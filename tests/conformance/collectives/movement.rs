//! The collectives that only move elements.

use std::fmt::Debug;

use allhands::{Element, MixedParts, Parts};

use super::{World, noise, uneven};

pub(super) async fn check(world: &World, count: usize, root: usize) {
    of_type(world, count, root, noise).await;
    of_type(world, count, root, |rank, at| noise(rank, at).is_multiple_of(3)).await;
    of_type(world, count, root, |rank, at| [rank as u8, at as u8, (at >> 8) as u8]).await;
    if count <= 1 {
        of_type(world, count, root, |_, _| ()).await;
    }
    mixed(world, count).await;
}

/// The forms that keep their memory, on parts that grow and shrink.
pub(super) async fn reusing<T: Element + Debug + PartialEq>(world: &World, value: Value<T>) {
    let &World { rank, size, .. } = world;
    let (mut parts, mut mine) = (Parts::default(), Vec::new());
    for (round, count) in [70, 3, 40, 0, 90].into_iter().enumerate() {
        let root = round % size;
        let outgoing = blocks(size, |to| block(value, rank, to, uneven(count, rank, to)));
        let (all, counts) = (outgoing.concat(), counts_of(&outgoing));
        call!(world.allgatherv_into(&outgoing[0], &mut parts));
        assert_eq!(parts, call!(world.allgatherv(&outgoing[0])));
        call!(world.alltoallv_into(&all, &counts, &mut parts));
        assert_eq!(parts, call!(world.alltoallv(&all, &counts)));
        call!(world.scatterv_into(&all, &counts, &mut mine, root));
        assert_eq!(mine, parts[root]);
        call!(world.gatherv_into(&mine, &mut parts, root));
        let expected = if rank == root { &all[..] } else { &[] };
        assert_eq!((parts.as_slice(), &parts.clone().into_vec()[..]), (expected, expected));
    }
}

type Value<T> = fn(usize, usize) -> T;

/// The `count` elements that rank `from` has for rank `to`.
fn block<T>(value: Value<T>, from: usize, to: usize, count: usize) -> Vec<T> {
    (0..count).map(|at| value(32 * from + to, at)).collect()
}

fn blocks<T>(size: usize, block: impl Fn(usize) -> Vec<T>) -> Vec<Vec<T>> {
    (0..size).map(block).collect()
}

fn counts_of<T>(blocks: &[Vec<T>]) -> Vec<usize> {
    blocks.iter().map(Vec::len).collect()
}

async fn of_type<T: Element + Debug + PartialEq>(
    world: &World,
    count: usize,
    root: usize,
    value: Value<T>,
) {
    rooted(world, count, root, value).await;
    let (&World { rank, size, .. }, blank) = (world, value(999, 0));

    let expected = blocks(size, |from| block(value, from, 0, count));
    let mut all = vec![blank; count * size];
    call!(world.allgather(&expected[rank], &mut all));
    assert_eq!(all, expected.concat());

    let expected = blocks(size, |from| block(value, from, 0, uneven(count, from, 0)));
    let parts = call!(world.allgatherv(&expected[rank]));
    assert!(parts.iter().eq(&expected), "{parts:?}");
    assert_eq!((parts.get(size), &parts[rank]), (None, &expected[rank][..]));
    assert_eq!(parts.into_vec(), expected.concat());

    let outgoing = blocks(size, |to| block(value, rank, to, count)).concat();
    call!(world.alltoall(&outgoing, &mut all));
    assert_eq!(all, blocks(size, |from| block(value, from, rank, count)).concat());

    // In the second, only one pair of ranks has more to say than fits in an announcement.
    let lopsided = |from, to| if (from, to) == (root, 0) { 30 } else { count.min(1) };
    let lengths: [&(dyn Fn(_, _) -> _ + Sync); 2] =
        [&|from, to| uneven(count, from, to), &lopsided];
    for length in lengths {
        let outgoing = blocks(size, |to| block(value, rank, to, length(rank, to)));
        let parts = call!(world.alltoallv(&outgoing.concat(), &counts_of(&outgoing)));
        let expected = blocks(size, |from| block(value, from, rank, length(from, rank)));
        assert!(parts.iter().eq(&expected), "{parts:?}");
    }
}

pub(super) async fn rooted<T: Element + Debug + PartialEq>(
    world: &World,
    count: usize,
    root: usize,
    value: Value<T>,
) {
    let (&World { rank, size, .. }, blank) = (world, value(999, 0));
    let at_root = |blocks: &[Vec<T>]| if rank == root { blocks.to_vec() } else { Vec::new() };

    let even = blocks(size, |owner| block(value, owner, root, count));
    let mut data = even[rank].clone();
    call!(world.bcast(&mut data, root));
    assert_eq!(data, even[root]);

    let mut all = vec![blank; at_root(&even).concat().len()];
    call!(world.gather(&even[rank], &mut all, root));
    assert_eq!(all, at_root(&even).concat());

    data.fill(blank);
    call!(world.scatter(&all, &mut data, root));
    assert_eq!(data, even[rank]);

    let ragged = blocks(size, |owner| block(value, owner, root, uneven(count, owner, root)));
    let mut data = ragged[rank].clone();
    call!(world.bcastv(&mut data, root));
    assert_eq!(data, ragged[root]);

    let parts = call!(world.gatherv(&ragged[rank], root));
    assert!(parts.iter().eq(&at_root(&ragged)), "{parts:?}");

    let counts: Vec<_> = parts.counts().collect();
    assert_eq!(call!(world.scatterv(parts.as_slice(), &counts, root)), ragged[rank]);
}

async fn mixed(world: &World, count: usize) {
    let &World { rank, size, .. } = world;
    let wide = |from, to| block(|rank, at| u128::from(noise(rank, at)) << 70, from, to, count);
    let odd = |from, to| block(|rank, at| [rank as u8, at as u8, 7], from, to, count + to);
    let flags = |from, to| block(|rank, at| noise(rank, at) < 1 << 47, from, to, count / 2);
    let mut outgoing = MixedParts::new();
    for to in 0..size {
        match (rank + to) % 3 {
            0 => outgoing.push(&wide(rank, to)),
            1 => outgoing.push(&odd(rank, to)),
            _ => outgoing.push(&flags(rank, to)),
        }
    }
    let incoming = call!(world.alltoallw(&outgoing));
    assert_eq!(incoming.len(), size);
    for from in 0..size {
        match (from + rank) % 3 {
            0 => assert_eq!(incoming.get::<u128>(from).unwrap(), wide(from, rank)),
            1 => assert_eq!(incoming.get::<[u8; 3]>(from).unwrap(), odd(from, rank)),
            _ => assert_eq!(incoming.get::<bool>(from).unwrap(), flags(from, rank)),
        }
    }
}
