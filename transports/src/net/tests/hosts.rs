//! Two hosts made of network namespaces, which vanish with the test.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::process::{self, Command};
use std::thread;

use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::*;

const LOST_AFTER: Duration = Duration::from_secs(2);
/// Far above `LOST_AFTER` for a loaded machine, and far below the kernel's own minutes.
const FOUND_WITHIN: Duration = Duration::from_secs(10);

struct Host(File);

impl Host {
    fn new() -> Self {
        // SAFETY: only the network namespace is unshared, not the table of descriptors.
        unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.expect("this test needs root");
        Self(File::open("/proc/thread-self/ns/net").unwrap())
    }

    /// Moves the calling thread here.
    fn enter(&self) {
        move_into_link_name_space(self.0.as_fd(), None).unwrap();
    }

    fn run(&self, script: &str) {
        self.enter();
        assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
    }

    /// Drops the packets that match `rule` on their way in.
    fn drop_packets(&self, rule: &str) {
        let chain = format!("type filter hook prerouting priority 0; {rule} drop;");
        self.run(&format!("nft 'table inet test {{ chain arriving {{ {chain} }}; }}'"));
    }

    fn bind(&self, rank: Rank) -> Listeners {
        self.enter();
        let options = options(rank, 2, BOTH);
        Listeners::bind(Options { loopback_only: false, lost_after: LOST_AFTER, ..options })
            .unwrap()
    }

    async fn next(&self, network: &mut Network) -> io::Result<Box<dyn Link>> {
        let poll = |cx: &mut std::task::Context<'_>| {
            self.enter();
            network.poll_link(cx)
        };
        soon(poll_fn(poll)).await.1
    }
}

/// Runs `test` on a thread of its own, with two hosts whose `eth0` are joined. Each host first runs
/// `setup` with `$N` as 1 or 2.
fn with_hosts(setup: &str, test: impl AsyncFnOnce(&[Host; 2], [Network; 2]) + Send) {
    let run = || {
        let hosts = [Host::new(), Host::new()];
        let far = format!("/proc/{}/fd/{}", process::id(), hosts[1].0.as_raw_fd());
        hosts[0].run(&format!("ip link add eth0 type veth peer name eth0 netns {far}"));
        for (host, n) in hosts.iter().zip(1..) {
            host.run(&format!("N={n}; ip link set eth0 up; {setup}"));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { test(&hosts, join([hosts[0].bind(0), hosts[1].bind(1)])).await });
    };
    thread::scope(|scope| scope.spawn(run).join().unwrap());
}

const IPV4: &str = "ip link set lo up; ip address add 192.0.2.$N/24 dev eth0";

async fn link_up(hosts: &[Host; 2], networks: [Network; 2]) -> [Box<dyn Link>; 2] {
    let [mut near, mut far] = networks;
    assert_eq!((near.hosts(), near.link_kind(0, 1)), (vec![0, 1], LinkKind::Tcp));
    near.open(1);
    let (near, far) = tokio::join!(hosts[0].next(&mut near), hosts[1].next(&mut far));
    let (mut near, mut far) = (near.unwrap(), far.unwrap());
    say(&mut *near, b"hello");
    assert_eq!(hear(&mut *far).unwrap(), b"hello");
    // The reply carries the acknowledgement, which leaves the near end truly idle.
    say(&mut *far, b"welcome");
    assert_eq!(hear(&mut *near).unwrap(), b"welcome");
    [near, far]
}

#[test]
#[ignore = "needs root and iproute2"]
fn hosts_link_without_ipv4() {
    with_hosts("ip address add 2001:db8::$N/64 dev eth0 nodad", async |hosts, networks| {
        link_up(hosts, networks).await;
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn the_one_address_that_works_is_found() {
    let setup = "ip link set lo up
        ip link add bridge0 up type bridge; ip address add 203.0.113.1/24 dev bridge0
        ip address add 198.51.100.$N/24 dev eth0; ip address add 192.0.2.$N/24 dev eth0";
    with_hosts(setup, async |hosts, networks| {
        hosts[1].drop_packets("ip daddr 198.51.100.2");
        link_up(hosts, networks).await;
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn dialling_a_black_hole_times_out() {
    with_hosts(IPV4, async |hosts, [mut near, _far]| {
        hosts[1].drop_packets("");
        near.open(1);
        let error = hosts[0].next(&mut near).await.err().unwrap();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut, "{error}");
    });
}

/// Cuts the far host off between two steps on the near link.
fn expect_loss(before: fn(&mut dyn Link), after: fn(&mut dyn Link)) {
    with_hosts(IPV4, async |hosts, networks| {
        let [mut near, _far] = link_up(hosts, networks).await;
        before(&mut *near);
        hosts.iter().for_each(|host| host.drop_packets(""));
        let start = Instant::now();
        after(&mut *near);
        assert_eq!(hear(&mut *near).unwrap_err().kind(), io::ErrorKind::TimedOut);
        println!("found after {:.1?}", start.elapsed());
        assert!(start.elapsed() < FOUND_WITHIN);
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_host_lost_on_an_idle_link_is_found() {
    expect_loss(|_| {}, |_| {});
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_host_lost_with_data_on_its_way_is_found() {
    expect_loss(|_| {}, |link| say(link, b"anyone?"));
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_host_lost_behind_a_full_window_is_found() {
    let fill_window = |link: &mut dyn Link| {
        let chunk = vec![0; link.limits().chunk];
        for _ in 0..10 {
            while link.send(&header(0), &chunk) {}
            thread::sleep(Duration::from_millis(30));
        }
    };
    expect_loss(fill_window, |_| {});
}
