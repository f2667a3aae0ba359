//! The table of settings. Each row makes a [`Config`] method, a variable and a [`Settings`] field.

use std::sync::Arc;
use std::time::Duration;

use allhands_algorithms::Rules;
use allhands_transports::LinkKind;
use allhands_transports::net::VerbsSettings;
use tokio::runtime::Handle;

use super::Config;
use super::sources::Sources;
use super::value::{Address, Passphrase, as_bytes, as_text, as_time};
use crate::Result;
use crate::bootstrap::SharedBootstrap;
use crate::component::{Registered, Wishes};

/// A setting's names, and the text that stands for it when it is not given.
pub(super) struct Row {
    pub(super) method: &'static str,
    pub(super) variable: &'static str,
    pub(super) default: Option<&'static str>,
}

macro_rules! settings {
    (@default) => { None };
    (@default $text:literal) => { Some($text) };
    ($(
        $(#[$doc:meta])*
        $variable:ident: $name:ident($argument:ty, $spell:ident) -> $parsed:ty $(= $default:literal)?;
    )*) => {
        impl Config {$(
            $(#[$doc])*
            #[doc = concat!(
                "\n\nAlso `", stringify!($variable), "`.", $(" The default is `", $default, "`.")?
            )]
            pub fn $name(mut self, $name: $argument) -> Self {
                self.given.insert(stringify!($name), $spell($name));
                self
            }
        )*}

        /// Every setting, parsed and checked.
        #[derive(Clone)]
        pub(crate) struct Settings {
            $(pub(crate) $name: $parsed,)*
            pub(crate) executor: Option<Handle>,
            pub(crate) bootstrap: Option<SharedBootstrap>,
            pub(crate) registered: Vec<Arc<Registered>>,
        }

        impl Settings {
            pub(super) fn parse(sources: &Sources) -> Result<Self> {
                Ok(Self {
                    $($name: sources.parse(&settings!(@row $variable $name $($default)?))?,)*
                    executor: sources.config.executor.clone(),
                    bootstrap: sources.config.bootstrap.clone(),
                    registered: sources.config.registered.clone(),
                })
            }
        }

        pub(super) const ROWS: &[Row] = &[$(settings!(@row $variable $name $($default)?)),*];
    };
    (@row $variable:ident $name:ident $($default:literal)?) => {
        Row {
            method: stringify!($name),
            variable: stringify!($variable),
            default: settings!(@default $($default)?),
        }
    };
}

settings! {
    /// This process's rank, from 0 up to the size. With a rank and a size, launchers are ignored.
    ALLHANDS_RANK: rank(usize, as_text) -> Option<usize>;

    /// How many ranks the job has.
    ALLHANDS_SIZE: size(usize, as_text) -> Option<usize>;

    /// Where rank 0 listens for the others at start-up, as `host:port` or `[::1]:port`.
    ALLHANDS_RENDEZVOUS: rendezvous(impl ToString, as_text) -> Option<Address>;

    /// What every connection must prove that it knows. It is needed unless the ranks meet on
    /// loopback or a launcher's private channel can carry a fresh one.
    ALLHANDS_SECRET: secret(impl AsRef<[u8]>, as_bytes) -> Option<Passphrase>;

    /// Which attempt at the job this is. Processes left over from a lower epoch are refused.
    ALLHANDS_EPOCH: epoch(u64, as_text) -> u64 = "0";

    /// The links that ranks may use, from `shm`, `verbs` and `tcp`, as in `"shm,tcp"`. Each pair
    /// takes the fastest that works. Unless this is set, all that the build has are allowed.
    ALLHANDS_TRANSPORTS: transports(impl ToString, as_text) -> Vec<LinkKind>;

    /// The network interface at which other hosts reach this one. Unless this is set, all are tried.
    ALLHANDS_INTERFACE: interface(impl ToString, as_text) -> Option<String>;

    /// The components that may serve collectives, with any priorities, as in `"hier=20,tuned"`, or
    /// those that may not, as in `"-hier"`. `basic` always serves. It must be the same on all ranks.
    ALLHANDS_COMPONENTS: components(impl ToString, as_text) -> Wishes;

    /// Rules that choose algorithms, as in `"allreduce=ring"`, or the path of a file of them. They
    /// go before the built-in [rules](crate::component::Rule), and must be the same on all ranks.
    ALLHANDS_TUNE: tune(impl ToString, as_text) -> Rules;

    /// How long a call may stall before it fails with [`Timeout`](crate::Error::Timeout).
    ALLHANDS_TIMEOUT: timeout(Duration, as_time) -> Duration = "30min";

    /// How long to wait for the other ranks at start-up.
    ALLHANDS_STARTUP_TIMEOUT: startup_timeout(Duration, as_time) -> Duration = "5min";

    /// How long a call may stall before a warning names the ranks that it waits for.
    ALLHANDS_STALL_WARNING: stall_warning(Duration, as_time) -> Duration = "10s";

    /// How long a peer's host may be unreachable before the peer counts as lost.
    ALLHANDS_LOST_AFTER: lost_after(Duration, as_time) -> Duration = "10s";

    /// How long a rank keeps what peers sent under a key that it has not used itself.
    ALLHANDS_KEY_EXPIRY: key_expiry(Duration, as_time) -> Duration = "60s";

    /// The RDMA device to use, such as `mlx5_0`.
    ALLHANDS_VERBS_DEVICE: verbs_device(impl ToString, as_text) -> Option<String>;

    /// The port of the RDMA device.
    ALLHANDS_VERBS_PORT: verbs_port(u8, as_text) -> Option<u8>;

    /// The entry of the port's GID table to send from.
    ALLHANDS_VERBS_GID_INDEX: verbs_gid_index(u8, as_text) -> Option<u8>;

    /// The traffic class of RDMA packets.
    ALLHANDS_VERBS_TRAFFIC_CLASS: verbs_traffic_class(u8, as_text) -> Option<u8>;

    /// The path of `libpmix.so.2`, for a launcher whose PMIx the loader does not find.
    ALLHANDS_PMIX_LIBRARY: pmix_library(impl ToString, as_text) -> Option<String>;
}

impl Settings {
    pub(crate) fn verbs(&self) -> VerbsSettings {
        VerbsSettings {
            device: self.verbs_device.clone(),
            port: self.verbs_port,
            gid_index: self.verbs_gid_index,
            traffic_class: self.verbs_traffic_class,
        }
    }
}
