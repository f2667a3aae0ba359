use std::net::Ipv4Addr;

use futures::future::join_all;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};

use super::*;
use crate::Config;

const PATIENCE: Duration = Duration::from_secs(30);

/// A loopback port that no other test can be given.
struct Site {
    _reservation: TcpSocket,
    address: Address,
}

impl Site {
    fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let at = socket.local_addr().unwrap();
        Self { _reservation: socket, address: Address::of(at.ip(), at.port()) }
    }

    async fn meet_with(&self, config: Config, rank: usize, size: usize) -> Result<Channel> {
        meet(&config.resolve()?, Place { rank, size }, self.address.clone(), "").await
    }

    async fn meet(&self, rank: usize, size: usize) -> Result<Channel> {
        self.meet_with(config(), rank, size).await
    }

    /// Meets, and checks two allgathers whose pieces carry `mark`.
    async fn take_part(&self, config: Config, rank: usize, size: usize, mark: u8) {
        let mut channel = self.meet_with(config, rank, size).await.unwrap();
        for round in 0..2 {
            let piece = |rank: usize| [&[mark, round][..], &rank.to_le_bytes()].concat();
            let table = channel.allgather(&piece(rank)).await.unwrap();
            assert_eq!(table, (0..size).map(piece).collect::<Vec<_>>());
        }
    }

    /// A bare connection, once the leader listens.
    async fn connect(&self) -> TcpStream {
        let connecting = async {
            loop {
                match TcpStream::connect((Ipv4Addr::LOCALHOST, self.address.port)).await {
                    Ok(stream) => return stream,
                    Err(_) => Backoff::new().pause().await,
                }
            }
        };
        tokio::time::timeout(PATIENCE, connecting).await.unwrap()
    }
}

fn config() -> Config {
    Config::new().startup_timeout(PATIENCE)
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, expected: &str) {
    let message = outcome.err().expect("an error").to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn every_follower_is_its_parents_child() {
    let size = FAN_OUT * FAN_OUT * 2;
    let all: Vec<_> = (0..size).flat_map(|rank| children(rank, size)).collect();
    assert_eq!(all, (1..size).collect::<Vec<_>>());
    assert!((1..size).all(|rank| children(parent(rank), size).contains(&rank)));
}

#[tokio::test]
async fn ranks_gather_in_rank_order_with_the_leader_last() {
    for size in [2, 3, FAN_OUT + 1, FAN_OUT + 2, 2 * FAN_OUT + 5] {
        let site = Site::new();
        join_all((0..size).rev().map(|rank| site.take_part(config(), rank, size, 0))).await;
    }
}

#[tokio::test]
async fn an_address_serves_one_job_straight_after_another() {
    let site = &Site::new();
    join_all((0..3).map(|rank| async move {
        for job in 0..200 {
            site.take_part(config().secret([b'k', job, b'k']), rank, 3, job).await;
        }
    }))
    .await;
}

#[tokio::test]
async fn the_first_deadline_tells_every_rank_who_is_missing() {
    let site = Site::new();
    let hasty = async {
        site.connect().await;
        site.meet_with(config().startup_timeout(Duration::from_secs(2)), 2, 5).await
    };
    let outcomes = tokio::join!(site.meet(0, 5), hasty, site.meet(3, 5));
    for outcome in <[_; 3]>::from(outcomes) {
        assert_fails(outcome, "waiting for ranks 1, 4");
    }
}

#[tokio::test]
async fn a_missing_leader_is_named() {
    let hasty = config().startup_timeout(Duration::from_millis(50));
    assert_fails(
        Site::new().meet_with(hasty, 1, 2).await,
        "waiting for rank 0: Connection refused",
    );
}

#[tokio::test]
async fn a_duplicate_rank_fails_the_job() {
    for (ranks, double) in [([0, 1, 1], 1), ([0, 0, 1], 0)] {
        let site = Site::new();
        for outcome in join_all(ranks.map(|rank| site.meet(rank, 3))).await {
            assert_fails(outcome, &format!("two processes claim rank {double}"));
        }
    }
}

#[tokio::test]
async fn ranks_that_disagree_on_the_size_all_fail_even_if_late() {
    let site = Site::new();
    let one_after_the_other = async { (site.meet(3, 4).await, site.meet(1, 3).await) };
    let (leader, (misfit, late)) = tokio::join!(site.meet(0, 3), one_after_the_other);
    for outcome in [leader, misfit, late] {
        assert_fails(outcome, "rank 3 was given 4 but rank 0 was given 3");
    }
}

#[tokio::test]
async fn strays_do_not_hold_up_the_job() {
    let site = Site::new();
    let follower = async {
        drop(site.connect().await);
        let mut strays = Vec::new();
        for bytes in ["", "all", "GET / HTTP/1.1\r\n\r\n"] {
            strays.push(site.connect().await);
            strays.last_mut().unwrap().write_all(bytes.as_bytes()).await.unwrap();
        }
        assert_fails(site.meet_with(config().secret("other"), 1, 2).await, "a different secret");
        site.take_part(config(), 1, 2, 0).await;
    };
    // Shorter than the time for which a silent connection is kept.
    let hasty = config().startup_timeout(allhands_transports::net::HANDSHAKE_TIMEOUT / 2);
    tokio::join!(site.take_part(hasty, 0, 2, 0), follower);
}

#[tokio::test]
async fn a_stale_follower_is_shut_out() {
    let site = Site::new();
    let followers = async {
        assert_fails(site.meet(1, 2).await, "epoch 0 is stale");
        site.take_part(config().epoch(1), 1, 2, 0).await;
    };
    tokio::join!(site.take_part(config().epoch(1), 0, 2, 0), followers);
}

#[tokio::test]
async fn a_stale_leader_makes_way() {
    let site = Site::new();
    let restarted = async {
        site.connect().await;
        join_all((0..2).map(|rank| site.take_part(config().epoch(7), rank, 2, 0))).await
    };
    assert_fails(tokio::join!(site.meet(0, 2), restarted).0, "restarted at epoch 7");
}

#[tokio::test]
async fn a_rank_that_leaves_while_waiting_can_come_back() {
    let site = Site::new();
    let followers = async {
        site.connect().await;
        let left = tokio::time::timeout(Duration::from_millis(200), site.meet(1, 3)).await;
        assert!(left.is_err());
        join_all([2, 1].map(|rank| site.take_part(config(), rank, 3, 0))).await
    };
    tokio::join!(site.take_part(config(), 0, 3, 0), followers);
}

#[tokio::test]
async fn a_rank_lost_during_an_allgather_is_named_on_all_others() {
    let (site, size) = (Site::new(), FAN_OUT + 4);
    let mut channels = join_all((0..size).map(|rank| site.meet(rank, size))).await;
    drop(channels.remove(5));
    let gather = |channel: Result<Channel>| async { channel?.allgather(&[]).await };
    for outcome in join_all(channels.into_iter().map(gather)).await {
        assert_fails(outcome, "rank 5 was lost");
    }
}

#[tokio::test]
async fn a_port_that_another_program_holds_is_an_error() {
    let site = Site::new();
    let _other = sockets::listen(&site.address, true).await.unwrap();
    assert_fails(site.meet(0, 2).await, "rank 0 cannot listen at 127.0.0.1:");
}
