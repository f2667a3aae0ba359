//! Settings, each of which is a [`Config`] method and an `ALLHANDS_*` variable.

mod sources;
mod table;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Once};

pub use allhands_algorithms::{Size, parse_bytes};
use allhands_transports::MAX_RANKS;
use tokio::runtime::Handle;

use self::sources::Sources;
pub(crate) use self::table::Settings;
use self::table::{ROWS, Row};
pub(crate) use self::value::Address;
pub use crate::bootstrap::Launcher;
use crate::bootstrap::{Bootstrap, SharedBootstrap};
use crate::component::{Component, Registered, Roster};
use crate::warn::warn;
use crate::{Error, Result};

/// How to join a job, and how to behave in it.
///
/// A method beats its variable, and a variable beats the default. Values are checked on connecting.
///
/// ```
/// let config = allhands::Config::new().rank(1).size(4).rendezvous("leader:29500").secret("key");
/// assert!(!format!("{config:?}").contains("key"));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Config {
    /// The text given to each method that was called.
    given: BTreeMap<&'static str, Vec<u8>>,
    executor: Option<Handle>,
    bootstrap: Option<SharedBootstrap>,
    registered: Vec<Arc<Registered>>,
}

/// One setting as it stands, from [`Config::describe`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// The name of its variable.
    pub variable: &'static str,
    /// Its value, if it has one. The secret shows as `<hidden>`.
    pub value: Option<String>,
    /// Where the value came from.
    pub origin: Origin,
}

/// Where a setting's value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A method of [`Config`].
    Method,
    /// An environment variable.
    Variable,
    /// Neither.
    Default,
}

impl Config {
    /// A configuration that takes everything from the environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the progress engine on this runtime, in place of a thread of the library's own. The
    /// runtime needs its I/O and time drivers, and requests stall while it is blocked.
    pub fn executor(mut self, runtime: Handle) -> Self {
        self.executor = Some(runtime);
        self
    }

    /// Finds the other ranks through `bootstrap`, in place of a launcher or a rendezvous.
    pub fn bootstrap(mut self, bootstrap: impl Bootstrap + 'static) -> Self {
        self.bootstrap = Some(Arc::new(tokio::sync::Mutex::new(bootstrap)));
        self
    }

    /// Adds a [component](crate::component) of your own. Ranks use those that they all have.
    pub fn component(mut self, component: impl Component + 'static) -> Self {
        self.registered.push(Registered::new(component));
        self
    }

    /// Every setting as it stands.
    ///
    /// # Errors
    /// [`InvalidArgument`](Error::InvalidArgument) if one is malformed.
    pub fn describe(&self) -> Result<Vec<Setting>> {
        self.resolve()?;
        let sources = Sources::new(self, std::env::vars_os());
        let describe = |row: &Row| {
            let (text, origin) = sources.text(row);
            let value = (!text.is_empty()).then(|| shown(row.method, text));
            Setting { variable: row.variable, value, origin }
        };
        Ok(ROWS.iter().map(describe).collect())
    }

    /// This host's RDMA ports, and the one that a rank would use or why it would use none.
    ///
    /// # Errors
    /// [`InvalidArgument`](Error::InvalidArgument) if a setting is malformed.
    #[cfg(feature = "verbs")]
    pub fn survey_rdma(&self) -> Result<allhands_transports::verbs::Survey> {
        Ok(allhands_transports::verbs::Survey::take(&self.resolve()?.verbs()))
    }

    /// Parses every setting, and warns of misspelt variables once in a process.
    pub(crate) fn resolve(&self) -> Result<Settings> {
        static SPELLING: Once = Once::new();
        let sources = Sources::new(self, std::env::vars_os());
        SPELLING.call_once(|| sources.misspellings().for_each(warn));
        let settings = Settings::parse(&sources)?;
        if let Some(size) = settings.size {
            check_place(settings.rank.unwrap_or(0), size)?;
        }
        Roster::new(&settings)?;
        Ok(settings)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Config");
        for (method, text) in &self.given {
            fields.field(method, &shown(method, text));
        }
        fields.finish_non_exhaustive()
    }
}

fn shown(method: &str, text: &[u8]) -> String {
    if method == "secret" { "<hidden>".into() } else { String::from_utf8_lossy(text).into() }
}

/// Checks that a job can have `size` ranks, and that `rank` is one of them.
pub(crate) fn check_place(rank: usize, size: usize) -> Result<()> {
    if !(1..=MAX_RANKS).contains(&size) {
        Err(Error::invalid(format!("the size is {size}: expected 1 to {MAX_RANKS} ranks")))
    } else if rank >= size {
        let last = size - 1;
        Err(Error::invalid(format!(
            "rank {rank} is out of range: expected 0 to {last}, as the size is {size}"
        )))
    } else {
        Ok(())
    }
}
