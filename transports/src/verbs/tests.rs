//! Links on a real device. `.ci/verbs` runs these on Soft-RoCE.

use std::io::ErrorKind;
use std::task::Waker;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Counter;
use super::ring::MAX_FRAMES;
use crate::net::tests::{eventually, header, hear, job, next_link, say};
use crate::{Buffer, Fabric, Header, Kind, Landing, Limits, Link, LinkKind};

/// For each rank but 0, its link to rank 0 and rank 0's link to it.
async fn star<const N: usize>() -> Vec<[Box<dyn Link>; 2]> {
    let mut networks = job::<N>(&[LinkKind::Verbs]);
    let (hub, others) = networks.split_first_mut().unwrap();
    let mut pairs = Vec::new();
    for other in others {
        other.open(0);
        let (near, far) = tokio::join!(next_link(hub), next_link(other));
        assert_eq!((near.kind(), near.limits()), (LinkKind::Verbs, far.limits()));
        pairs.push([near, far]);
    }
    pairs
}

async fn pair() -> [Box<dyn Link>; 2] {
    star::<2>().await.remove(0)
}

fn pattern(seed: usize, length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|at| (at + seed) as u8).collect();
    period.repeat(length / 251 + 1)[..length].to_vec()
}

/// Sends until the peer's ring is full, and returns how many frames that took.
fn stuff(link: &mut dyn Link, length: usize) -> usize {
    (0..).take_while(|&seed| link.send(&header(0), &pattern(seed, length)) && link.flush()).count()
}

/// Arms the link and sleeps on its descriptors, as the engine does.
fn sleep_until_signalled(link: &mut dyn Link, cause: impl FnOnce()) {
    link.notice();
    assert!(link.arm(Waker::noop()), "there is nothing to do yet");
    cause();
    let descriptors = link.descriptors();
    let mut watched: Vec<_> = descriptors.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    assert!(poll(&mut watched, Some(&Timespec { tv_sec: 30, tv_nsec: 0 })).unwrap() > 0);
    link.notice();
}

#[tokio::test]
#[ignore = "needs an RDMA device"]
async fn frames_of_every_size_arrive_in_order_through_many_turns_of_the_ring() {
    let [mut near, mut far] = pair().await;
    let chunk = near.limits().chunk;
    let lengths = [0, 1, chunk, 16, 17, 208, 209, chunk, chunk - 1, Limits::CONTROL, 70_000];
    let payload = |index: usize| pattern(index, lengths[index % lengths.len()]);
    let (mut sent, mut heard, mut refusals) = (0, 0, 0);
    eventually(|| {
        while sent < 100 && near.send(&header(sent as u64), &payload(sent)) {
            sent += 1;
        }
        refusals += usize::from(sent < 100);
        near.flush();
        while let Some(frame) = far.peek().unwrap() {
            assert!(frame.header == header(heard as u64) && *frame.payload == payload(heard));
            far.advance();
            heard += 1;
        }
        (heard == 100).then_some(())
    });
    assert!(refusals > 0);
}

#[tokio::test]
#[ignore = "needs an RDMA device"]
async fn an_exchange_is_one_write_each_way_and_a_batch_is_one_write() {
    let [mut near, mut far] = pair().await;
    let before = Counter::Writes.read();
    for round in 0..1000_u64 {
        say(&mut *near, &round.to_le_bytes());
        assert_eq!(hear(&mut *far).unwrap(), round.to_le_bytes());
        say(&mut *far, b"back");
        assert_eq!(hear(&mut *near).unwrap(), b"back");
    }
    assert_eq!(Counter::Writes.read() - before, 2000);
    assert!((0..10).all(|seed| near.send(&header(0), &pattern(seed, 100))) && near.flush());
    assert_eq!(Counter::Writes.read() - before, 2001);
    (0..10).for_each(|seed| assert_eq!(hear(&mut *far).unwrap(), pattern(seed, 100)));
}

#[tokio::test]
#[ignore = "needs an RDMA device"]
async fn two_ends_that_both_fill_up_both_drain() {
    let mut ends = pair().await;
    for _ in 0..5 {
        let counts = ends.each_mut().map(|end| stuff(&mut **end, 8));
        assert!(counts.iter().all(|count| (1..=MAX_FRAMES).contains(count)), "{counts:?}");
        for (end, count) in ends.iter_mut().zip(counts.into_iter().rev()) {
            (0..count).for_each(|seed| assert_eq!(hear(&mut **end).unwrap(), pattern(seed, 8)));
        }
    }
}

#[tokio::test]
#[ignore = "needs an RDMA device"]
async fn a_frame_room_and_an_end_each_signal_a_sleeper() {
    let [mut near, mut far] = pair().await;
    sleep_until_signalled(&mut *far, || say(&mut *near, b"wake"));
    assert!(!far.arm(Waker::noop()));
    assert_eq!(hear(&mut *far).unwrap(), b"wake");

    let chunk = near.limits().chunk;
    let count = stuff(&mut *near, chunk);
    sleep_until_signalled(&mut *near, || (0..count).for_each(|_| _ = hear(&mut *far).unwrap()));
    eventually(|| near.send(&header(0), &pattern(0, chunk)).then_some(()));

    sleep_until_signalled(&mut *far, || drop(near));
    assert_eq!(far.peek().unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[tokio::test]
#[ignore = "needs an RDMA device"]
async fn a_peer_that_never_reads_takes_no_room_from_another() {
    let mut pairs = star::<3>().await;
    let chunk = pairs[0][0].limits().chunk;
    stuff(&mut *pairs[0][0], chunk);
    let [near, far] = &mut pairs[1];
    for seed in 0..12 {
        eventually(|| (near.send(&header(0), &pattern(seed, chunk)) && near.flush()).then_some(()));
        assert!(hear(&mut **far).unwrap() == pattern(seed, chunk));
    }
}

#[tokio::test]
#[ignore = "needs an RDMA device"]
async fn what_was_sent_before_leaving_arrives_and_later_frames_are_swallowed() {
    let [mut near, mut far] = pair().await;
    let count = stuff(&mut *near, 50_000);
    eventually(|| near.linger().then_some(()));
    drop(near);
    (0..count).for_each(|seed| assert!(hear(&mut *far).unwrap() == pattern(seed, 50_000)));
    assert_eq!(hear(&mut *far).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    (0..2 * MAX_FRAMES).for_each(|_| say(&mut *far, b"anyone?"));
    assert!(far.linger());
}

#[tokio::test]
#[ignore = "needs an RDMA device"]
async fn a_forked_child_that_drops_a_link_leaves_it_whole() {
    let [mut near, mut far] = pair().await;
    // SAFETY: the child only drops the link and exits, while this thread is the only one at work.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            drop(near);
            libc::_exit(0);
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
    say(&mut *near, b"still here");
    assert_eq!(hear(&mut *far).unwrap(), b"still here");
}

#[tokio::test]
#[ignore = "needs an RDMA device"]
async fn an_answer_goes_from_the_ring_to_the_bytes_that_asked() {
    let [mut near, mut far] = pair().await;
    let mut buffer = Buffer::<u8>::zeroed(30_000).unwrap();
    buffer.fill(1);
    assert!(near.adopt(buffer.region()));
    let staged = Counter::Staged.read();
    assert!(near.send_from(&header(0), buffer.region(), 100..20_100));
    eventually(|| near.flush().then_some(()));
    eventually(|| {
        far.peek().unwrap().map(|frame| frame.payload.iter_mut().for_each(|byte| *byte += 1))
    });
    assert!(far.turn_back(&Header { kind: Kind::Answer, ..header(0) }) && far.flush());
    assert_eq!(eventually(|| near.peek().unwrap().map(|frame| frame.header.kind)), Kind::Answered);
    assert_eq!(hear(&mut *near).unwrap(), 20_000_u64.to_le_bytes());
    assert!(*buffer == [vec![1; 100], vec![2; 20_000], vec![1; 9_900]].concat());
    assert_eq!(Counter::Staged.read() - staged, 8);
}

#[tokio::test]
#[ignore = "needs an RDMA device"]
async fn a_dropped_buffer_takes_writes_until_the_peer_has_heard_of_its_end() {
    let [mut near, mut far] = pair().await;
    let [source, home] = [(); 2].map(|()| Buffer::<u8>::zeroed(8192).unwrap());
    let landing = Landing { region: home.region().id(), offset: 0 };
    assert!(near.adopt(source.region()) && far.adopt(home.region()));
    say(&mut *far, b"ready");
    hear(&mut *near).unwrap();
    drop(home);
    far.notice();
    for expected in [Kind::Placed, Kind::Chunk] {
        assert!(near.send_into(&header(0), source.region(), 0..8192, landing));
        eventually(|| near.flush().then_some(()));
        assert_eq!(eventually(|| far.peek().unwrap().map(|frame| frame.header.kind)), expected);
        far.advance();
        say(&mut *far, b"behind the retirement");
        hear(&mut *near).unwrap();
    }
}
