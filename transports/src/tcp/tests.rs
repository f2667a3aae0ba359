use std::io::Write;
use std::net::TcpListener;
use std::time::Instant;

use proptest::prelude::*;
use socket2::SockRef;

use super::*;
use crate::net::tests::{eventually, header, hear, say};

/// Two ends of a connection whose small send buffers make most large writes short.
fn pair() -> [TcpLink; 2] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    [near, listener.accept().unwrap().0].map(|socket| {
        SockRef::from(&socket).set_send_buffer_size(64 << 10).unwrap();
        TcpLink::new(Private::new(socket), 2, MIN_LOST_AFTER).unwrap()
    })
}

fn pattern(seed: usize, length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|at| (at + seed) as u8).collect();
    period.repeat(length / 251 + 1)[..length].to_vec()
}

/// Sends until the link refuses, and returns how many frames it took.
fn stuff(link: &mut TcpLink) -> usize {
    (0..).take_while(|&seed| link.send(&header(0), &pattern(seed, MAX_CHUNK))).count()
}

#[test]
fn frames_of_every_size_survive_short_writes() {
    let [mut near, mut far] = pair();
    let lengths = [0, 1, MAX_CHUNK, 47, 8144, 8145, MAX_CHUNK, MAX_CHUNK - 1, 4000, 4000, 70_000];
    let payload = |index: usize| pattern(index, lengths[index % lengths.len()]);
    let (mut sent, mut heard, mut refusals) = (0, 0, 0);
    eventually(|| {
        while sent < 200 && near.send(&header(sent as u64), &payload(sent)) {
            sent += 1;
        }
        refusals += usize::from(sent < 200);
        near.flush();
        while let Some(frame) = far.peek().unwrap() {
            assert!(frame.header == header(heard as u64) && *frame.payload == payload(heard));
            far.advance();
            heard += 1;
        }
        (heard == 200).then_some(())
    });
    assert!(refusals > 0);
}

#[test]
fn a_payload_is_read_into_its_room_and_other_frames_are_left() {
    let [mut near, mut far] = pair();
    let (payload, mut room, mut done) = (pattern(0, MAX_CHUNK), vec![0; MAX_CHUNK], 0);
    assert_eq!(far.read_into(&header(1), &mut room), Some(0));
    say(&mut near, b"first");
    assert!(near.send(&header(1), &payload));
    eventually(|| far.read_into(&header(1), &mut room).is_none().then_some(()));
    assert_eq!(hear(&mut far).unwrap(), b"first");
    eventually(|| {
        near.flush();
        done += far.read_into(&header(1), &mut room[done..]).unwrap();
        (done == MAX_CHUNK).then_some(())
    });
    assert!(room == payload && far.peek().unwrap().is_none());
}

#[test]
fn small_frames_wait_for_flush_and_arm_tells_of_work() {
    let [mut near, mut far] = pair();
    assert!(near.send(&header(0), b"held"));
    assert!(far.arm(Waker::noop()));
    assert!(near.flush());
    eventually(|| (!far.arm(Waker::noop())).then_some(()));
    assert_eq!(hear(&mut far).unwrap(), b"held");

    stuff(&mut near);
    eventually(|| {
        if far.peek().unwrap().is_some() {
            far.advance();
        }
        (!near.arm(Waker::noop())).then_some(())
    });
    assert!(near.arm(Waker::noop()) && near.send(&header(0), b"room again"));
}

#[test]
fn what_arrived_is_read_after_a_write_fails() {
    let [mut near, mut far] = pair();
    say(&mut far, b"last words");
    drop(far);
    eventually(|| {
        say(&mut near, b"anyone?");
        near.failure.as_ref().map(drop)
    });
    assert_eq!(hear(&mut near).unwrap(), b"last words");
    assert_eq!(hear(&mut near).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
}

#[test]
fn a_rank_that_leaves_with_unread_input_loses_nothing_that_it_sent() {
    let [mut leaver, mut stayer] = pair();
    let count = stuff(&mut leaver);
    stuff(&mut stayer);
    let leaving = std::thread::spawn(move || eventually(|| leaver.linger().then_some(())));
    for seed in 0..count {
        stayer.send(&header(0), b"unread");
        stayer.flush();
        assert!(hear(&mut stayer).unwrap() == pattern(seed, MAX_CHUNK));
    }
    leaving.join().unwrap();
    assert_eq!(hear(&mut stayer).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
}

#[test]
fn leaving_waits_neither_for_an_idle_peer_nor_for_one_that_leaves_too() {
    let [mut near, _idle] = pair();
    say(&mut near, b"bye");
    eventually(|| near.linger().then_some(()));

    let [mut near, mut far] = pair();
    stuff(&mut near);
    stuff(&mut far);
    eventually(|| (near.linger() & far.linger()).then_some(()));
}

#[test]
fn a_peer_that_does_not_read_is_not_lost() {
    let [mut near, mut far] = pair();
    let start = Instant::now();
    while start.elapsed() < MIN_LOST_AFTER * 5 / 2 {
        stuff(&mut near);
        near.notice();
        assert!(near.peek().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(!near.flush(), "the window is full");
    assert!(far.peek().is_ok());
}

#[test]
fn a_frame_longer_than_a_chunk_ends_the_link() {
    let [near, mut far] = pair();
    (&*near.socket).write_all(&header(0).encode(MAX_CHUNK + 1)).unwrap();
    assert_eq!(hear(&mut far).unwrap_err().kind(), io::ErrorKind::InvalidData);
}

#[test]
fn buffers_stay_within_a_ranks_memory_budget() {
    for size in 2..5000 {
        let Limits { chunk, window } = limits(size);
        assert!(chunk % Limits::GRAIN == 0 && window % chunk == 0);
        let per_link = 3 * chunk + (9 << 10);
        assert!((size - 1) * per_link <= (8 << 20) + (size - 1) * (64 << 10), "{size} ranks");
    }
}

proptest! {
    #[test]
    fn the_inbox_finds_the_frames_however_the_stream_is_cut(
        lengths in prop::collection::vec(prop_oneof![0..=256usize, Just(256), Just(0)], 1..40),
        cuts in prop::collection::vec(1..700u64, 1..8),
    ) {
        let frame = |(at, &length)| [&header(0).encode(length)[..], &pattern(at, length)].concat();
        let stream: Vec<u8> = lengths.iter().enumerate().flat_map(frame).collect();
        let (mut stream, mut cuts, mut inbox) = (&stream[..], cuts.iter().cycle(), Inbox::new(256));
        for (at, &length) in lengths.iter().enumerate() {
            while !inbox.has_frame()? {
                prop_assert!(inbox.fill(io::Read::take(&mut stream, *cuts.next().unwrap()))? > 0);
            }
            prop_assert_eq!(&*inbox.frame()?.unwrap().payload, pattern(at, length));
            inbox.advance();
        }
    }

    #[test]
    fn an_awaited_message_is_whole_however_it_is_taken(
        lengths in prop::collection::vec(1..=2048_usize, 1..8),
        steps in prop::collection::vec((0..3, 1..3000_u64), 1..8),
    ) {
        let message = pattern(0, lengths.iter().sum());
        let (mut stream, mut rest) = (Vec::new(), &message[..]);
        for &length in &lengths {
            stream.extend([&header(0).encode(length), rest.split_off(..length).unwrap()].concat());
            stream.extend([&header(1).encode(5)[..], b"other"].concat());
        }
        let (mut stream, mut inbox) = (&stream[..], Inbox::new(2048));
        let (mut output, mut done, mut others) = (vec![0; message.len()], 0, 0);
        for &(way, cut) in steps.iter().cycle().take(2 * stream.len()) {
            let mut source = Read::take(&mut stream, cut);
            match way {
                0 => inbox.awaited = Some((header(0), message.len() - done)),
                1 => inbox.awaited = None,
                _ => {}
            }
            inbox.has_frame()?;
            if way == 0 && inbox.is_awaited() {
                done += inbox.pour(&mut output[done..], |rest| source.read(rest).unwrap());
            } else if let Some(Frame { header: found, payload }) = inbox.frame()? {
                if found == header(0) {
                    output[done..][..payload.len()].copy_from_slice(payload);
                    done += payload.len();
                } else {
                    prop_assert_eq!(&*payload, b"other");
                    others += 1;
                }
                inbox.advance();
            } else if inbox.fill(source)? == 0 {
                break;
            }
        }
        prop_assert!(stream.is_empty() && output == message && others == lengths.len());
    }
}
