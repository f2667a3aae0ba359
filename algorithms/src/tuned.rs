//! The `tuned` component's module: the rule table.

use crate::{ALGORITHMS, CallKind, Component, Module, Offer, Plan, Shape, Team};

/// Chooses an algorithm by the shape of the call.
pub struct Tuned;

impl Component for Tuned {
    fn name(&self) -> &'static str {
        "tuned"
    }

    fn query(&self, _: &Team) -> Option<Offer> {
        Some(Offer::new(30, Self))
    }
}

impl Module for Tuned {
    fn plan(&self, shape: &Shape) -> Option<Plan> {
        let row = match shape.kind {
            CallKind::Barrier => 1,
            CallKind::Allreduce if shape.bytes > 16 << 10 => 4,
            CallKind::Allreduce => 3,
            _ => return None,
        };
        Some(Plan::Algorithm(&ALGORITHMS[row]))
    }
}
