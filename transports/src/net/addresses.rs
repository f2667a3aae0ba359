//! Which of this host's addresses a rank listens on and offers to its peers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Options, invalid};

/// The most addresses that one rank offers.
pub(super) const MAX_ADDRESSES: usize = 8;

/// This host's addresses with their interfaces' names, the most promising first.
#[derive(Debug)]
pub(super) struct Interfaces(Vec<(String, IpAddr)>);

/// The addresses that a rank on this host chooses from, with their interfaces' names.
pub fn interfaces() -> io::Result<Vec<(String, IpAddr)>> {
    Ok(Interfaces::of_this_host()?.0)
}

/// Where a TCP listener binds, and the addresses at which that makes it reachable.
#[derive(Debug, PartialEq)]
pub(super) struct Offer {
    pub(super) bind: IpAddr,
    pub(super) addresses: Vec<IpAddr>,
}

impl Interfaces {
    pub(super) fn of_this_host() -> io::Result<Self> {
        let mut all = if_addrs::get_if_addrs()?;
        // A link-local IPv6 address means nothing without the dialler's own name for the interface.
        all.retain(|each| !(each.ip().is_ipv6() && each.is_link_local()));
        all.sort_by_key(|each| (!each.is_loopback(), !each.is_oper_up(), each.ip().is_ipv6()));
        Ok(Self(all.into_iter().map(|each| (each.name.clone(), each.ip())).collect()))
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.0.iter().map(|&(_, address)| address)
    }

    /// What to offer under `options`, or `None` if the host has no such address.
    pub(super) fn offer(&self, options: &Options) -> io::Result<Option<Offer>> {
        let only = |address| Offer { bind: address, addresses: vec![address] };
        let loopback = self.addresses().find(IpAddr::is_loopback);
        if options.loopback_only {
            return Ok(loopback.map(only));
        }
        if let Some(wanted) = &options.interface {
            return self.find(wanted).map(only).map(Some);
        }
        let outward = self.addresses().filter(|address| !address.is_loopback());
        let addresses: Vec<_> = loopback.into_iter().chain(outward).take(MAX_ADDRESSES).collect();
        let bind = if addresses.iter().any(IpAddr::is_ipv6) {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        Ok((!addresses.is_empty()).then_some(Offer { bind, addresses }))
    }

    fn find(&self, wanted: &str) -> io::Result<IpAddr> {
        let literal = wanted.parse().ok();
        let found = self.0.iter().find(|(name, ip)| name == wanted || Some(*ip) == literal);
        found.map(|&(_, address)| address).ok_or_else(|| {
            let known: Vec<_> = self.0.iter().map(|(name, ip)| format!("{name} ({ip})")).collect();
            let known = known.join(", ");
            invalid(format!("the interface {wanted:?} is not one of this host's: {known}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::tests::options;

    fn offer(interface: Option<&str>, loopback_only: bool) -> io::Result<String> {
        let all = [("lo", "127.0.0.1"), ("lo", "::1"), ("eth0", "10.0.0.2"), ("ib0", "fd00::2")];
        let host = Interfaces(all.map(|(name, ip)| (name.into(), ip.parse().unwrap())).into());
        let interface = interface.map(String::from);
        let offer = host.offer(&Options { interface, loopback_only, ..options(0, 1, &[]) })?;
        Ok(offer.map(|Offer { bind, addresses }| format!("{bind} {addresses:?}")).unwrap())
    }

    #[test]
    fn settings_narrow_both_the_listener_and_the_offer() {
        assert_eq!(offer(None, false).unwrap(), ":: [127.0.0.1, 10.0.0.2, fd00::2]");
        assert_eq!(offer(Some("eth0"), true).unwrap(), "127.0.0.1 [127.0.0.1]");
        assert_eq!(offer(Some("eth0"), false).unwrap(), "10.0.0.2 [10.0.0.2]");
        assert_eq!(offer(Some("fd00::2"), false).unwrap(), "fd00::2 [fd00::2]");
        let error = offer(Some("eth9"), false).unwrap_err().to_string();
        assert!(error.contains("\"eth9\"") && error.contains("eth0 (10.0.0.2)"), "{error}");
    }
}
