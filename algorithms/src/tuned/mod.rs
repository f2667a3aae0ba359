//! The `tuned` component: the rule table.

mod parse;
mod rule;
mod size;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

pub use self::rule::{Rule, Rules};
pub use self::size::{Size, parse_bytes};
use crate::{Algorithm, CallKind, Component, Module, Offer, Plan, Shape, Team};

static BUILT_IN: LazyLock<Rules> = LazyLock::new(|| {
    include_str!("built_in.rules").parse().expect("a test parses the built-in rules")
});

/// One list for each kind of call.
type ByKind<T> = [Box<[T]>; CallKind::ALL.len()];

/// Chooses an algorithm by the first rule that matches the call and whose algorithm applies to it.
pub struct Tuned {
    table: Arc<ByKind<Rule>>,
}

impl Tuned {
    /// The table of `overrides`, followed by the built-in rules.
    pub fn new(overrides: &Rules) -> Self {
        let of_kind = |kind| {
            let rules = overrides.0.iter().chain(&BUILT_IN.0);
            rules.filter(|rule| rule.algorithm.kind as usize == kind).cloned().collect()
        };
        Self { table: Arc::new(std::array::from_fn(of_kind)) }
    }
}

impl Component for Tuned {
    fn name(&self) -> &'static str {
        "tuned"
    }

    fn query(&self, team: &Team) -> Option<Offer> {
        let whole = self.table.each_ref().map(|rules| {
            let fits = |rule: &&Rule| rule.fits(team.size(), team.link(), team.is_crowded());
            rules.iter().filter(fits).map(|rule| (rule.bytes.clone(), rule.algorithm)).collect()
        });
        Some(Offer::new(30, Narrowed { whole, table: self.table.clone() }))
    }
}

/// The table as one communicator uses it.
struct Narrowed {
    /// What is left to test of the rules that fit all of the communicator's ranks.
    whole: ByKind<(RangeInclusive<usize>, &'static Algorithm)>,
    table: Arc<ByKind<Rule>>,
}

impl Narrowed {
    /// Kept apart, so that the path of whole calls stays short.
    #[inline(never)]
    fn for_some_ranks(&self, shape: &Shape) -> Option<&'static Algorithm> {
        let rule = self.table[shape.kind as usize].iter().find(|rule| {
            rule.bytes.contains(&shape.bytes)
                && rule.fits(shape.ranks, shape.link, shape.crowded)
                && rule.algorithm.applies(shape)
        });
        rule.map(|rule| rule.algorithm)
    }
}

impl Module for Narrowed {
    fn has_fixed_plans(&self) -> bool {
        true
    }

    fn plan(&self, shape: &Shape) -> Option<Plan> {
        if !shape.whole {
            return self.for_some_ranks(shape).map(Plan::Algorithm);
        }
        self.whole[shape.kind as usize]
            .iter()
            .find(|(bytes, algorithm)| bytes.contains(&shape.bytes) && algorithm.applies(shape))
            .map(|&(_, algorithm)| Plan::Algorithm(algorithm))
    }
}
