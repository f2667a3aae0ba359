//! Names and addresses that must work with no setting.

use crate::support::Program;
use crate::support::hosts::Hosts;
use crate::{across, connections, sum, sums_and_stays};

#[test]
#[ignore = "needs root"]
fn hosts_with_the_same_name_link_by_tcp() {
    let program = sums_and_stays();
    let hosts = Hosts::new(2);
    (0..2).for_each(|host| drop(hosts.shell(host, "hostname twin")));
    let mut job = across(&program, &hosts, &[0, 1]).start();
    job.expect_from_all("waiting");
    assert!(connections(&hosts, 0).contains(&[0, 1].map(|host| Hosts::address(host).to_string())));
    job.tell_all("end");
    job.succeed();
}

/// Ranks 1 and 2 relay the table of addresses, one from the leader's host and one from the other.
#[test]
#[ignore = "needs root"]
fn twin_bridges_and_a_name_that_maps_to_loopback_are_passed_over() {
    let program = Program::new(sum);
    let hosts = Hosts::new(2);
    for host in 0..2 {
        let script = format!(
            "ip link add docker0 index 1000 up type bridge
            ip address add 172.17.0.1/16 dev docker0
            names=$(sed 's/.* host{host}$/127.0.1.1 host{host}/' /etc/hosts)
            echo \"$names\" >/etc/hosts"
        );
        hosts.shell(host, &script);
    }
    let placement: Vec<_> = (0..68).map(|rank| rank / 2 % 2).collect();
    across(&program, &hosts, &placement).start().succeed();
}

#[test]
#[ignore = "needs root"]
fn ipv6_alone_serves_one_host_and_two() {
    let program = Program::new(sum);
    let hosts = Hosts::new(2);
    for host in 0..2 {
        let script = format!(
            "ip -4 address flush dev lo
            ip -4 address flush dev eth0
            ip address add fd77::{}/64 dev eth0 nodad",
            host + 1
        );
        hosts.shell(host, &script);
    }
    let on_loopback = across(&program, &hosts, &[0, 0]).env("ALLHANDS_RENDEZVOUS", "[::1]:29500");
    on_loopback.env("ALLHANDS_TRANSPORTS", "tcp").env("ALLHANDS_SECRET", "").start().succeed();
    let spread = across(&program, &hosts, &[0, 1, 1]);
    spread.env("ALLHANDS_RENDEZVOUS", "[fd77::1]:29500").start().succeed();
}

#[test]
#[ignore = "needs root"]
fn an_interface_that_one_host_lacks_fails_every_rank() {
    let program = Program::new(sum);
    let hosts = Hosts::new(2);
    let job = || across(&program, &hosts, &[0, 1]).env("ALLHANDS_INTERFACE", "eth0");
    job().start().succeed();
    hosts.shell(1, "ip link set eth0 down; ip link set eth0 name eth1; ip link set eth1 up");
    job().start().fail_with("rank 1 cannot listen: the interface");
}

#[test]
#[ignore = "needs root"]
fn a_rendezvous_that_other_hosts_can_reach_needs_a_secret() {
    let program = Program::new(sum);
    let hosts = Hosts::new(2);
    let job = across(&program, &hosts, &[0, 1]).env("ALLHANDS_SECRET", "");
    job.start().fail_with("give every rank the same ALLHANDS_SECRET");
}

#[test]
#[ignore = "needs root"]
fn a_job_on_loopback_listens_nowhere_else() {
    let program = sums_and_stays();
    let hosts = Hosts::new(1);
    let job = across(&program, &hosts, &[0, 0]).env("ALLHANDS_RENDEZVOUS", "localhost:29500");
    let mut job = job.env("ALLHANDS_SECRET", "").start();
    job.expect_from_all("waiting");
    let listeners = hosts.shell(0, "ss -Hltn");
    assert_eq!(listeners.lines().count(), 2, "{listeners}");
    assert!(listeners.lines().all(|line| line.contains(" 127.0.0.1:")), "{listeners}");
    job.tell_all("end");
    job.succeed();
}
