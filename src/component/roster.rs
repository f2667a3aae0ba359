//! The components that a rank has.

use std::sync::Arc;

use allhands_algorithms::{Basic, Component, Hier, Offer, Team, Tuned};
use tokio::sync::OnceCell;

use super::Wishes;
use crate::config::Settings;
use crate::warn::warn;
use crate::{Error, Result};

/// The most components that a rank may have, the built-in ones included.
pub(super) const MAX_COMPONENTS: usize = 64;

/// A component, and whether it has initialised.
pub(crate) struct Registered {
    component: Box<dyn Component>,
    is_built_in: bool,
    initialised: OnceCell<bool>,
}

impl Registered {
    pub(crate) fn new(component: impl Component + 'static) -> Arc<Self> {
        Self::boxed(Box::new(component), false)
    }

    fn boxed(component: Box<dyn Component>, is_built_in: bool) -> Arc<Self> {
        Arc::new(Self { component, is_built_in, initialised: OnceCell::new() })
    }

    pub(super) fn name(&self) -> &'static str {
        self.component.name()
    }

    /// Initialises the component unless that has been tried, and says whether it worked.
    pub(super) async fn initialise(&self) -> bool {
        let init = async || {
            let name = self.name();
            let failed = |error: &_| warn(format!("component {name} did not initialise: {error}"));
            self.component.init().await.inspect_err(failed).is_ok()
        };
        *self.initialised.get_or_init(init).await
    }
}

/// The components that may serve, in order of name.
#[derive(Clone)]
pub(crate) struct Roster {
    pub(super) members: Vec<Arc<Registered>>,
    /// The names of all that are registered, whether or not they may serve.
    known: Vec<&'static str>,
    wishes: Wishes,
}

impl Roster {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let built_in: Vec<Box<dyn Component>> =
            vec![Box::new(Basic), Box::new(Hier), Box::new(Tuned::new(&settings.tune))];
        let built_in = built_in.into_iter().map(|component| Registered::boxed(component, true));
        let mut members: Vec<_> = built_in.chain(settings.registered.iter().cloned()).collect();
        members.sort_by_key(|member| member.name());
        let known: Vec<_> = members.iter().map(|member| member.name()).collect();
        check_names(&known)?;
        let wishes = settings.components.clone();
        members.retain(|member| member.name() == Basic.name() || wishes.allow(member.name()));
        let roster = Self { members, known, wishes };
        for name in roster.wishes.names() {
            roster
                .find(name)
                .map_err(|error| Error::invalid(format!("ALLHANDS_COMPONENTS: {error}")))?;
        }
        Ok(roster)
    }

    /// The registered name that `name` stands for.
    pub(super) fn find(&self, name: &str) -> Result<&'static str> {
        let found = self.known.iter().find(|known| known.eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| {
            let known = self.known.join(", ");
            Error::invalid(format!("{name:?} is not a component: expected one of {known}"))
        })
    }

    /// Built-in components never fail and answer alike on all ranks, so they need no vote.
    pub(super) fn needs_votes(&self) -> bool {
        self.members.iter().any(|member| !member.is_built_in)
    }

    /// Each member's offer to `team`, at the priority that the settings give it.
    pub(super) fn query(&self, team: &Team) -> Vec<Option<Offer>> {
        let query = |member: &Arc<Registered>| {
            let offer = member.component.query(team)?;
            let priority = self.wishes.priority(member.name()).unwrap_or(offer.priority);
            Some(Offer { priority: priority.min(Offer::MAX_PRIORITY), ..offer })
        };
        self.members.iter().map(query).collect()
    }
}

fn check_names(sorted: &[&str]) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let complaint = if sorted.len() > MAX_COMPONENTS {
        format!("there are {} components: expected at most {MAX_COMPONENTS}", sorted.len())
    } else if let Some(name) = sorted.iter().find(|n| n.is_empty() || !n.chars().all(is_plain)) {
        format!("a component is named {name:?}: expected lower-case letters, digits and _")
    } else if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        format!("two components are named {:?}: expected a name for each", pair[0])
    } else {
        return Ok(());
    };
    Err(Error::invalid(complaint))
}
