use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, UnixListener};
use tokio::time::timeout;

use super::*;
use crate::LinkKind::{Shm, Tcp};
use crate::net::{Acceptor, Card};

const MOMENT: Duration = Duration::from_millis(20);

/// Rank `rank` of two, which believes the other's card to be `edit` of the true one.
fn misled(own: Listeners, rank: Rank, mut peer: Card, edit: impl FnOnce(&mut Card)) -> Network {
    edit(&mut peer);
    let mut cards = vec![peer];
    cards.insert(rank, own.card());
    own.into_network(cards).unwrap()
}

fn bind(rank: Rank, transports: &[LinkKind]) -> Listeners {
    Listeners::bind(options(rank, 2, transports)).unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_link_results_whoever_dials() {
    for round in 0..300 {
        let (transports, kind) = if round % 2 == 0 { (BOTH, Shm) } else { (&[Tcp][..], Tcp) };
        let dials = [[true, true], [true, false], [true, true], [false, true], [true, true]];
        let mut ranks = job::<2>(transports).into_iter().enumerate().map(|(rank, mut network)| {
            tokio::spawn(async move {
                if dials[round % 5][rank] {
                    network.open(1 - rank);
                }
                let link = next_link(&mut network).await;
                network.open(1 - rank);
                assert!(futures::poll!(Box::pin(next(&mut network))).is_pending());
                (link, network)
            })
        });
        let (low, high) = tokio::join!(ranks.next().unwrap(), ranks.next().unwrap());
        let (mut low, mut high) = (low.unwrap().0, high.unwrap().0);
        assert_eq!((low.kind(), high.kind(), low.limits()), (kind, kind, high.limits()));
        say(&mut *low, b"up");
        say(&mut *high, b"down");
        assert_eq!(hear(&mut *high).unwrap(), b"up");
        assert_eq!(hear(&mut *low).unwrap(), b"down");
    }
}

#[tokio::test]
async fn the_link_of_a_peer_that_sent_and_left_wins_over_a_refused_dial() {
    for transports in [BOTH, &[Tcp]] {
        let [mut stayer, mut leaver] = job(transports);
        leaver.open(0);
        // The higher rank has its link first, so the lower one is not polled past that point.
        let mut link = tokio::select! {
            biased;
            link = next_link(&mut leaver) => link,
            _ = next(&mut stayer) => unreachable!("the confirmation comes last"),
        };
        say(&mut *link, b"last words");
        eventually(|| link.linger().then_some(()));
        drop((link, leaver));
        stayer.open(1);
        let mut link = next_link(&mut stayer).await;
        assert_eq!(hear(&mut *link).unwrap(), b"last words");
        assert_eq!(hear(&mut *link).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}

#[tokio::test]
async fn a_dead_peer_is_reported_once() {
    let [mut survivor, dead] = job(&[Shm]);
    drop(dead);
    survivor.open(1);
    assert_eq!(next_error(&mut survivor).await.kind(), io::ErrorKind::ConnectionRefused);
    survivor.open(1);
    assert!(timeout(MOMENT, next(&mut survivor)).await.is_err());
}

#[tokio::test]
async fn a_frozen_peer_is_waited_for_beyond_lost_after() {
    let lost_after = crate::tcp::MIN_LOST_AFTER;
    let [mut waiter, mut frozen] =
        join([0, 1].map(|rank| {
            Listeners::bind(Options { lost_after, ..options(rank, 2, &[Tcp]) }).unwrap()
        }));
    waiter.open(1);
    assert!(timeout(lost_after * 3 / 2, next(&mut waiter)).await.is_err());
    let (mut near, mut far) = tokio::join!(next_link(&mut waiter), next_link(&mut frozen));
    say(&mut *near, b"at last");
    assert_eq!(hear(&mut *far).unwrap(), b"at last");
}

#[tokio::test]
async fn a_failed_hand_over_falls_to_tcp() {
    let (low, high) = (bind(0, BOTH), bind(1, BOTH));
    let (low_card, high_card) = (low.card(), high.card());
    let mut low = misled(low, 0, high_card, |_| {});
    let mut path = String::new();
    let mut high = misled(high, 1, low_card, |card| {
        card.socket_id.reverse();
        path = card.socket_path();
    });
    // Stands in for rank 0's Unix socket, and proposes without a segment.
    let identity = options(0, 2, BOTH).identity();
    let mut stand_in = Acceptor::new(UnixListener::bind(path).unwrap(), identity);
    let propose = async { soon(stand_in.accept()).await.unwrap().1.write_u8(1).await.unwrap() };
    high.open(0);
    let (near, far, ()) = tokio::join!(next_link(&mut low), next_link(&mut high), propose);
    assert_eq!((near.kind(), far.kind()), (Tcp, Tcp));
}

#[tokio::test]
async fn a_dialler_that_is_hung_up_on_tries_again_and_reports_a_stale_epoch() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut dialler = misled(bind(0, &[Tcp]), 0, bind(1, &[Tcp]).card(), |card| card.port = port);
    let answer = async {
        drop(listener.accept().await.unwrap());
        let newer = Options { epoch: 5, ..options(1, 2, &[Tcp]) }.identity();
        newer.admit(&mut listener.accept().await.unwrap().0).await.unwrap_err();
    };
    dialler.open(1);
    let (error, ()) = tokio::join!(next_error(&mut dialler), soon(answer));
    assert!(error.to_string().contains("at epoch 5, and this one at 0"), "{error}");
}

#[tokio::test]
async fn a_rank_outside_the_job_gets_no_link() {
    let listeners = [0, 1].map(|rank| bind(rank, &[Tcp]));
    let address = ("127.0.0.1", listeners[0].card().port);
    let [mut network, _peer] = join(listeners);
    for rank in [0, 2] {
        let intrude = async {
            let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
            options(rank, 3, &[Tcp]).identity().introduce(&mut stream, 0).await.unwrap();
            tokio::io::AsyncReadExt::read_u8(&mut stream).await
        };
        tokio::select! {
            proposal = intrude => assert!(proposal.is_err()),
            _ = next(&mut network) => panic!("rank {rank} was reported"),
        }
    }
}
