//! Which port of which device a rank uses, and which of the port's addresses.

use std::fmt;
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};

use crate::net::VerbsSettings;

/// The protocol that a GID speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GidKind {
    /// RDMA over UDP, which routers pass on.
    RoceV2,
    /// InfiniBand.
    InfiniBand,
    /// RDMA over bare Ethernet, which stays within one segment.
    RoceV1,
}

impl fmt::Display for GidKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RoceV2 => "RoCE v2",
            Self::InfiniBand => "InfiniBand",
            Self::RoceV1 => "RoCE v1",
        })
    }
}

/// One address of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gid {
    /// Its place in the port's table, which may have holes.
    pub index: u8,
    /// The protocol that it speaks.
    pub kind: GidKind,
    /// Its value. An IPv4 address is mapped.
    pub address: Ipv6Addr,
}

impl Gid {
    fn merit(&self) -> Merit {
        let ipv4 = self.address.to_ipv4_mapped();
        let is_link_local =
            ipv4.map_or(self.address.is_unicast_link_local(), |ipv4| ipv4.is_link_local());
        match self.kind {
            GidKind::RoceV2 if is_link_local => Merit::LinkLocal,
            GidKind::RoceV2 if ipv4.is_some() => Merit::RoutableIpv4,
            GidKind::RoceV2 => Merit::RoutableIpv6,
            GidKind::InfiniBand => Merit::InfiniBand,
            GidKind::RoceV1 => Merit::RoceV1,
        }
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GID {} ({}, {})", self.index, self.kind, self.address.to_canonical())
    }
}

/// How likely a GID is to reach another host, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Merit {
    RoutableIpv4,
    RoutableIpv6,
    InfiniBand,
    LinkLocal,
    RoceV1,
}

impl Merit {
    fn reason(self) -> &'static str {
        match self {
            Self::RoutableIpv4 => "it is the first RoCE v2 entry with a routable IPv4 address",
            Self::RoutableIpv6 => "it is the first RoCE v2 entry with a routable address",
            Self::InfiniBand => {
                "it is the first InfiniBand entry, and no RoCE v2 entry is routable"
            }
            Self::LinkLocal => "it is the first RoCE v2 entry, and none is routable",
            Self::RoceV1 => "it is the first entry, and all are RoCE v1",
        }
    }
}

/// One port of an RDMA device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// The device's name, such as `mlx5_0`.
    pub device: String,
    /// The port's number, from 1.
    pub number: u8,
    /// Whether it can carry traffic.
    pub is_active: bool,
    /// The longest packet that it carries at present, in bytes.
    pub mtu: u16,
    /// Its address within an InfiniBand subnet.
    pub lid: u16,
    /// The entries of its GID table that are in use.
    pub gids: Vec<Gid>,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.device, self.number)
    }
}

/// The port and address that a rank sends from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The port.
    pub port: Port,
    /// One of its addresses.
    pub gid: Gid,
    /// Why that one.
    pub reason: &'static str,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}, because {}", self.port, self.gid, self.reason)
    }
}

/// The best GID of an active port that `settings` allow, or why there is none and what to do.
pub(super) fn choose(ports: &[Port], settings: &VerbsSettings) -> Result<Choice, String> {
    let mut ports: Vec<&Port> = ports.iter().collect();
    if ports.is_empty() {
        return Err(
            "this host has no RDMA device that can be opened (install the device's driver \
                    and libibverbs provider, and give a container /dev/infiniband)"
                .into(),
        );
    }
    if let Some(device) = &settings.device {
        narrow(&mut ports, |port| port.device == *device).map_err(|all| {
            format!("ALLHANDS_VERBS_DEVICE is {device:?}, but there is only {all}")
        })?;
    }
    if let Some(number) = settings.port {
        narrow(&mut ports, |port| port.number == number)
            .map_err(|all| format!("ALLHANDS_VERBS_PORT is {number}, but there is only {all}"))?;
    }
    narrow(&mut ports, |port| port.is_active).map_err(|all| {
        format!("no RDMA port is active (check the cable and the subnet manager of {all})")
    })?;
    let is_allowed = |gid: &&Gid| settings.gid_index.is_none_or(|index| gid.index == index);
    let entries = ports
        .iter()
        .flat_map(|&port| port.gids.iter().filter(is_allowed).map(move |gid| (port, gid)));
    let Some((port, &gid)) = entries.min_by_key(|(_, gid)| gid.merit()) else {
        let all = list(&ports);
        return Err(match settings.gid_index {
            Some(index) => format!(
                "ALLHANDS_VERBS_GID_INDEX is {index}, but that entry is empty on {all} \
                 (`allhands info` lists the entries)"
            ),
            None => format!("there is no GID on {all} (give its network interface an address)"),
        });
    };
    let reason = match settings.gid_index {
        Some(_) => "ALLHANDS_VERBS_GID_INDEX names it",
        None => gid.merit().reason(),
    };
    Ok(Choice { port: port.clone(), gid, reason })
}

/// Keeps the ports that pass `test`. If none would be left, names all.
fn narrow(ports: &mut Vec<&Port>, test: impl Fn(&Port) -> bool) -> Result<(), String> {
    let all = list(ports);
    ports.retain(|port| test(port));
    if ports.is_empty() { Err(all) } else { Ok(()) }
}

fn list(ports: &[&Port]) -> String {
    ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::GidKind::{InfiniBand, RoceV1, RoceV2};
    use super::*;

    fn port(device: &str, number: u8, table: &[(u8, GidKind, &str)]) -> Port {
        let gid = |&(index, kind, address): &(_, _, &str)| Gid {
            index,
            kind,
            address: address.parse().unwrap(),
        };
        let gids = table.iter().map(gid).collect();
        Port { device: device.into(), number, is_active: true, mtu: 1024, lid: 0, gids }
    }

    fn chosen(ports: &[Port], settings: &VerbsSettings) -> (String, u8) {
        let choice = choose(ports, settings).unwrap();
        (choice.port.to_string(), choice.gid.index)
    }

    #[test]
    fn entries_are_preferred_in_order_whatever_their_indexes() {
        let mut table = vec![
            (0, RoceV1, "::ffff:192.0.2.1"),
            (2, RoceV2, "fe80::1"),
            (3, InfiniBand, "fe80::2"),
            (7, RoceV2, "2001:db8::1"),
            (200, RoceV2, "::ffff:192.0.2.1"),
        ];
        while let Some(&(best, ..)) = table.last() {
            assert_eq!(chosen(&[port("a", 1, &table)], &VerbsSettings::default()).1, best);
            table.pop();
        }
    }

    #[test]
    fn a_self_assigned_ipv4_address_is_not_routable() {
        let table = [(1, RoceV2, "::ffff:169.254.0.9"), (4, RoceV2, "::ffff:192.0.2.1")];
        assert_eq!(chosen(&[port("a", 1, &table)], &VerbsSettings::default()).1, 4);
    }

    fn host() -> [Port; 3] {
        let routable = [(1, RoceV2, "fe80::1"), (3, RoceV2, "::ffff:192.0.2.1")];
        let down = Port { is_active: false, ..port("a", 1, &routable) };
        [down, port("b", 1, &[(0, InfiniBand, "fe80::2")]), port("b", 2, &routable)]
    }

    #[test]
    fn settings_narrow_the_choice() {
        let unset = VerbsSettings::default;
        assert_eq!(chosen(&host(), &unset()), ("b port 2".into(), 3));
        let first_port = VerbsSettings { port: Some(1), ..unset() };
        assert_eq!(chosen(&host(), &first_port), ("b port 1".into(), 0));
        let link_local = VerbsSettings { gid_index: Some(1), ..unset() };
        assert_eq!(chosen(&host(), &link_local), ("b port 2".into(), 1));
    }

    #[test]
    fn a_refusal_names_the_setting_and_what_there_is() {
        let unset = VerbsSettings::default;
        let refusals = [
            (
                VerbsSettings { device: Some("c".into()), ..unset() },
                "\"c\", but there is only a port",
            ),
            (VerbsSettings { device: Some("a".into()), ..unset() }, "no RDMA port is active"),
            (VerbsSettings { port: Some(3), ..unset() }, "PORT is 3, but there is only a port 1"),
            (VerbsSettings { gid_index: Some(2), ..unset() }, "2, but that entry is empty on b"),
        ];
        for (settings, expected) in refusals {
            let refusal = choose(&host(), &settings).unwrap_err();
            assert!(refusal.contains(expected), "{refusal}");
        }
        assert!(choose(&[], &unset()).unwrap_err().contains("no RDMA device"));
        assert!(choose(&[port("a", 1, &[])], &unset()).unwrap_err().contains("no GID on a port 1"));
    }
}
