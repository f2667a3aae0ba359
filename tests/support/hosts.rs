//! Hosts made of namespaces, joined by a switch. They need root, iproute2 and util-linux.
//!
//! Host `i` is named `host{i}`, and has `eth0` at [`Hosts::address`], a `/dev/shm` and an
//! `/etc/hosts` that names every host. It has no route to anywhere else, and asks no DNS server.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};

/// Gives a new mount namespace files and shared memory of its own.
const PRIVATE_FILES: &str = "
    mount -t tmpfs tmpfs /dev/shm
    for file in hosts nsswitch.conf; do
        cp /etc/$file /dev/shm/$file
        mount --bind /dev/shm/$file /etc/$file
    done
    umount /dev/shm
    mount -t tmpfs tmpfs /dev/shm
    echo 'hosts: files' >/etc/nsswitch.conf";

/// A network of hosts, which disappears with this value and the processes started in it.
pub struct Hosts {
    switch: Namespace,
    hosts: Vec<Namespace>,
}

impl Hosts {
    /// Makes `count` hosts that can all reach each other.
    pub fn new(count: usize) -> Self {
        let switch = Namespace::new();
        switch.shell("ip link add switch up type bridge");
        let names: String = (0..count).map(|i| format!("{} host{i}\n", Self::address(i))).collect();
        let make = |i| {
            let host = Namespace::new();
            switch.shell(&format!(
                "ip link add port{i} up master switch type veth peer name eth0 netns {}",
                host.holder.id()
            ));
            host.shell(&format!(
                "{PRIVATE_FILES}
                printf '127.0.0.1 localhost\n{names}' >/etc/hosts
                hostname host{i}
                ip link set lo up
                ip address add {}/24 dev eth0
                ip link set eth0 up",
                Self::address(i)
            ));
            host
        };
        let hosts = (0..count).map(make).collect();
        Self { switch, hosts }
    }

    /// The address of a host's `eth0`.
    pub fn address(host: usize) -> Ipv4Addr {
        Ipv4Addr::new(10, 77, 0, u8::try_from(host + 1).expect("at most 254 hosts"))
    }

    /// The words to put before a program to run it on `host`. It keeps the process id.
    pub fn prefix(&self, host: usize) -> Vec<String> {
        self.hosts[host].prefix()
    }

    /// A command that runs `program` on `host`.
    pub fn command(&self, host: usize, program: impl AsRef<OsStr>) -> Command {
        self.hosts[host].command(program)
    }

    /// Runs a script on `host`, which must succeed, and returns its output.
    pub fn shell(&self, host: usize, script: &str) -> String {
        self.hosts[host].shell(script)
    }

    /// Makes the switch drop all of a host's packets, with no sign of it on any host.
    pub fn unplug(&self, host: usize) {
        self.switch.shell(&format!("ip link set port{host} nomaster"));
    }

    /// Undoes [`unplug`](Self::unplug).
    pub fn plug(&self, host: usize) {
        self.switch.shell(&format!("ip link set port{host} master switch"));
    }
}

/// Network, mount and host-name namespaces, held by a process that ends when its input does.
struct Namespace {
    holder: Child,
}

impl Namespace {
    fn new() -> Self {
        let mut holder = Command::new("unshare")
            .args(["--net", "--mount", "--uts", "sh", "-c", "echo ready; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("util-linux is installed");
        let mut line = String::new();
        BufReader::new(holder.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let namespace = Self { holder };
        assert_eq!(line, "ready\n", "making namespaces needs root");
        namespace
    }

    fn prefix(&self) -> Vec<String> {
        let target = format!("--target={}", self.holder.id());
        ["nsenter", &target, "--net", "--mount", "--uts", "--"].map(String::from).into()
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let prefix = self.prefix();
        let mut command = Command::new(&prefix[0]);
        command.args(&prefix[1..]).arg(program);
        command
    }

    fn shell(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = self.holder.kill();
        let _ = self.holder.wait();
    }
}
