//! Values as people type them.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use allhands_algorithms::Rules;
use allhands_transports::LinkKind;

use crate::component::Wishes;

/// Longer times are cut to a century, which any clock can add to the present.
const LONGEST_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// The most bytes that a file of rules may have.
const LONGEST_RULES: u64 = 1 << 20;

/// What was expected in place of a malformed value.
pub(super) type Expected = String;

/// The type of a setting.
pub(super) trait Value: Sized {
    /// Reads text that has no spaces around it, and is empty if the setting is unset.
    fn parse(text: &[u8]) -> Result<Self, Expected>;
}

impl<T: Value> Value for Option<T> {
    fn parse(text: &[u8]) -> Result<Self, Expected> {
        if text.is_empty() { Ok(None) } else { T::parse(text).map(Some) }
    }
}

impl Value for String {
    fn parse(text: &[u8]) -> Result<Self, Expected> {
        String::from_utf8(text.to_vec()).map_err(|_| "text in UTF-8".into())
    }
}

macro_rules! whole_numbers {
    ($($type:ty: $expected:literal),*) => {$(
        impl Value for $type {
            fn parse(text: &[u8]) -> Result<Self, Expected> {
                String::parse(text)?.parse().map_err(|_| $expected.into())
            }
        }
    )*};
}

whole_numbers! {
    u8: "a whole number from 0 to 255",
    u64: "a whole number, 0 or more",
    usize: "a whole number, 0 or more"
}

impl Value for Duration {
    fn parse(text: &[u8]) -> Result<Self, Expected> {
        let mut text = String::parse(text)?.to_lowercase();
        if text.parse::<f64>().is_ok() {
            text.push('s');
        }
        match humantime::parse_duration(&text) {
            Ok(time) if !time.is_zero() => Ok(time.min(LONGEST_TIME)),
            _ => Err("a time above zero, such as 500ms, 30s or 5min".into()),
        }
    }
}

impl Value for Vec<LinkKind> {
    fn parse(text: &[u8]) -> Result<Self, Expected> {
        let mut kinds = vec![LinkKind::Shm, LinkKind::Verbs, LinkKind::Tcp];
        kinds.retain(|&kind| kind != LinkKind::Verbs || cfg!(feature = "verbs"));
        if text.is_empty() {
            return Ok(kinds);
        }
        let text = String::parse(text)?.to_lowercase();
        let names: Vec<_> = text.split(',').map(str::trim).filter(|n| !n.is_empty()).collect();
        let unknown = names.iter().find(|&&name| kinds.iter().all(|kind| kind.name() != name));
        if unknown == Some(&"verbs") {
            return Err("shm or tcp, as this build lacks the cargo feature `verbs`".into());
        } else if unknown.is_some() || names.is_empty() {
            return Err("one or more of shm, verbs and tcp, with commas between".into());
        }
        kinds.retain(|kind| names.contains(&kind.name()));
        Ok(kinds)
    }
}

impl Value for Wishes {
    fn parse(text: &[u8]) -> Result<Self, Expected> {
        String::parse(text)?.parse()
    }
}

impl Value for Rules {
    fn parse(text: &[u8]) -> Result<Self, Expected> {
        let mut text = String::parse(text)?;
        if !text.is_empty() && (!text.contains('=') || Path::new(&text).is_file()) {
            let mut bytes = Vec::new();
            File::open(&text)
                .and_then(|file| file.take(LONGEST_RULES + 1).read_to_end(&mut bytes))
                .map_err(|error| {
                    format!("rules such as allreduce=ring, or a file of them: {error}")
                })?;
            if bytes.len() as u64 > LONGEST_RULES {
                return Err(format!("a file of at most {LONGEST_RULES} bytes"));
            }
            text = String::from_utf8_lossy(&bytes).into();
        }
        text.parse()
    }
}

/// A host's name or IP address, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    pub(crate) fn of(ip: IpAddr, port: u16) -> Self {
        Self { host: ip.to_string(), port }
    }

    /// Whether it means this machine wherever it is read.
    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl Value for Address {
    fn parse(text: &[u8]) -> Result<Self, Expected> {
        let text = String::parse(text)?.to_lowercase();
        let is_name = |host: &str| {
            !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let address =
            match text.parse::<SocketAddr>() {
                Ok(address) => Some(Self::of(address.ip(), address.port())),
                Err(_) => text.split_once(':').filter(|(host, _)| is_name(host)).and_then(
                    |(host, port)| Some(Self { host: host.into(), port: port.parse().ok()? }),
                ),
            };
        address.filter(|address| address.port != 0).ok_or_else(|| {
            "a host and a port from 1 to 65535, such as leader:29500 or [::1]:29500".into()
        })
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.parse::<IpAddr>() {
            Ok(ip) => SocketAddr::new(ip, self.port).fmt(f),
            Err(_) => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// The job's secret as the user gave it. It has no way to be printed.
#[derive(Clone)]
pub(crate) struct Passphrase(pub(crate) Vec<u8>);

impl Value for Passphrase {
    fn parse(text: &[u8]) -> Result<Self, Expected> {
        Ok(Self(text.to_vec()))
    }
}

// A method spells its argument as a variable would hold it, so that one parser checks both.

pub(super) fn as_text(value: impl ToString) -> Vec<u8> {
    value.to_string().into_bytes()
}

pub(super) fn as_time(time: Duration) -> Vec<u8> {
    as_text(humantime::format_duration(time.min(LONGEST_TIME)))
}

pub(super) fn as_bytes(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    bytes.as_ref().to_vec()
}
