//! The `basic` component.

use crate::{Algorithm, Component, Module, Offer, Plan, Shape, Team};

/// Serves every call, by the plainest algorithm of its collective.
pub struct Basic;

impl Component for Basic {
    fn name(&self) -> &'static str {
        "basic"
    }

    fn query(&self, _: &Team) -> Option<Offer> {
        Some(Offer::new(0, Self))
    }
}

impl Module for Basic {
    fn has_fixed_plans(&self) -> bool {
        true
    }

    fn plan(&self, shape: &Shape) -> Option<Plan> {
        Algorithm::of(shape.kind).next().map(Plan::Algorithm)
    }
}
