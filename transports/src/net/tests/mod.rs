//! Tests on real sockets.

mod admission;
mod cards;
mod exhaustion;
mod hosts;
mod linking;

use std::future::poll_fn;
use std::io;
use std::time::{Duration, Instant};

use super::{Listeners, Network, Options, Secret};
use crate::{CallId, Fabric, Header, Kind, Link, LinkKind, Rank, Tag};

const DEADLINE: Duration = Duration::from_secs(30);
const BOTH: &[LinkKind] = &[LinkKind::Shm, LinkKind::Tcp];

pub(super) fn options(rank: Rank, size: usize, transports: &[LinkKind]) -> Options {
    Options {
        rank,
        size,
        secret: "ours".into(),
        epoch: 0,
        transports: transports.to_vec(),
        interface: None,
        loopback_only: true,
        lost_after: Duration::from_secs(10),
        verbs: Default::default(),
        warn: |text| eprintln!("{text}"),
    }
}

fn join<const N: usize>(listeners: [Listeners; N]) -> [Network; N] {
    let cards: Vec<_> = listeners.iter().map(Listeners::card).collect();
    listeners.map(|listeners| listeners.into_network(cards.clone()).unwrap())
}

pub(crate) fn job<const N: usize>(transports: &[LinkKind]) -> [Network; N] {
    // Another test may take over the port of a rank that this one drops.
    let secret = Secret::generate().unwrap();
    let options = |rank| Options { secret: secret.clone(), ..options(rank, N, transports) };
    join(std::array::from_fn(|rank| Listeners::bind(options(rank)).unwrap()))
}

/// Fails a test that would otherwise hang.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.expect("it ends within the deadline")
}

async fn next(network: &mut Network) -> (Rank, io::Result<Box<dyn Link>>) {
    soon(poll_fn(|cx| network.poll_link(cx))).await
}

pub(crate) async fn next_link(network: &mut Network) -> Box<dyn Link> {
    next(network).await.1.unwrap()
}

async fn next_error(network: &mut Network) -> io::Error {
    next(network).await.1.err().expect("no link comes up")
}

/// Polls `step` until it gives a value.
pub(crate) fn eventually<T>(mut step: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = step() {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "it ends within the deadline");
        std::thread::sleep(Duration::from_micros(100));
    }
}

pub(crate) fn header(sequence: u64) -> Header {
    let call = CallId { sequence, ..CallId::default() };
    Header { call, tag: Tag::default(), step: 0, kind: Kind::Chunk }
}

pub(crate) fn say(link: &mut dyn Link, payload: &[u8]) {
    assert!(link.send(&header(0), payload) && link.flush());
}

pub(crate) fn hear(link: &mut dyn Link) -> io::Result<Vec<u8>> {
    let payload = eventually(|| {
        link.notice();
        link.peek().map(|frame| frame.map(|frame| frame.payload.to_vec())).transpose()
    })?;
    link.advance();
    Ok(payload)
}
