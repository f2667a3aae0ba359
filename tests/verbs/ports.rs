//! Ranks on different devices, whose ports have different tables and MTUs.

use std::process::Command;

use allhands_transports::net::VerbsSettings;
use allhands_transports::verbs::Survey;

use super::failures::reduce_until_a_loss;
use super::support::Program;
use super::*;

/// Each rank's device.
const DEVICES: [&str; 2] = ["rxe1", "rxe2"];

/// Two more devices at the ends of a cable. The rules send packets down it, where the kernel would
/// see that both addresses are its own. Addresses that come and go leave holes in the GID tables.
const PLUG: &str = "
    ip link add end1 mtu 1500 type veth peer name end2 mtu 9000
    ip rule add priority 20 table local
    ip rule delete priority 0
    for n in 1 2; do
        echo 1 >/proc/sys/net/ipv4/conf/end$n/accept_local
        ip link set end$n up
        rdma link add rxe$n type rxe netdev end$n
        ip rule add priority 10 oif end$n table 10$n
        ip route add default dev end$n table 10$n
    done
    add() {
        ip address add $2 dev end$1
        until grep -qs $3 /sys/class/infiniband/rxe$1/ports/1/gids/?; do sleep 0.05; done
    }
    add 1 203.0.113.1/32 cb00:7101
    add 1 198.51.100.1/24 c633:6401
    add 2 169.254.0.2/16 a9fe:0002
    add 2 203.0.113.2/32 cb00:7102
    add 2 203.0.113.3/32 cb00:7103
    add 2 198.51.100.2/24 c633:6402
    ip address flush to 203.0.113.0/24
    while grep -qs cb00:71 /sys/class/infiniband/rxe[12]/ports/1/gids/?; do sleep 0.05; done";

const UNPLUG: &str = "
    rdma link delete rxe1
    rdma link delete rxe2
    ip link delete end1
    ip rule add priority 0 table local
    for priority in 10 10 20; do ip rule delete priority $priority; done";

fn shell(script: &str) -> bool {
    let deadline = support::DEADLINE.as_secs().to_string();
    Command::new("timeout").args([&deadline, "sh", "-ec", script]).status().unwrap().success()
}

struct Cable;

impl Cable {
    fn plug() -> Self {
        let is_guest = std::env::var_os("SOFTROCE_GUEST").is_some();
        assert!(is_guest, "this test changes the host's routes, so run it under tests/softroce");
        assert!(shell(PLUG));
        Self
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        assert!(shell(UNPLUG) || std::thread::panicking());
    }
}

fn on_own_device() -> Config {
    Config::new().verbs_device(DEVICES[own_rank()])
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn each_rank_finds_its_routable_gid_and_both_use_the_smaller_mtu() {
    const BYTES: usize = 1 << 20;
    let program =
        Program::plain(|| report_allreduce(on_own_device().verbs_traffic_class(104), BYTES));
    let _cable = Cable::plug();
    let [first, second] = DEVICES.map(|device| {
        let settings = VerbsSettings { device: Some(device.into()), ..VerbsSettings::default() };
        Survey::take(&settings).choice.unwrap()
    });
    for (choice, address, mtu) in [(&first, "198.51.100.1", 1024), (&second, "198.51.100.2", 4096)]
    {
        assert_eq!(
            (&*choice.gid.address.to_canonical().to_string(), choice.port.mtu),
            (address, mtu)
        );
        let has_hole = |index| choice.port.gids.iter().all(|gid| gid.index != index);
        assert!((0..choice.gid.index).any(has_hole), "{choice:?}");
    }
    assert_ne!(first.gid.index, second.gid.index);
    // The narrow end would drop longer packets, and shorter ones would double the count.
    let packets = packets_during(DEVICES[0], || assert_used_rdma(program.job(2, "verbs")));
    assert!((BYTES / 1024..BYTES / 512).contains(&packets), "{packets} packets");
}

/// Loses every packet that enters the cable, with no sign of it on either device.
const CUT: &str = "for n in 1 2; do ip neighbour replace 198.51.100.$((3 - n)) dev end$n \
                   lladdr 02:00:00:00:00:0$n; done";

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_failed_completion_is_a_lost_peer() {
    let program = Program::plain(|| {
        block_on(async { reduce_until_a_loss(&on_own_device().connect().await.unwrap()).await });
    });
    let _cable = Cable::plug();
    let mut job = program.job(2, "verbs").start();
    (0..2).for_each(|rank| drop(job.expect_line(rank, "under way")));
    assert!(shell(CUT));
    let losses = [0, 1].map(|rank| job.expect_line(rank, "loses "));
    assert!(losses[0].starts_with("1:") && losses[1].starts_with("0:"), "{losses:?}");
    assert!(losses.concat().contains("retry counter exceeded"), "{losses:?}");
    job.succeed();
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn devices_that_cannot_reach_each_other_give_way_to_tcp() {
    let program = Program::plain(|| report_allreduce(on_own_device(), 8));
    let _cable = Cable::plug();
    assert!(shell(CUT));
    assert_fell_back(program.job(2, "verbs,tcp"), "got nowhere");
}
