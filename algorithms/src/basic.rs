//! The `basic` component's module.

use crate::{Algorithm, Module, Plan, Shape};

/// Serves every call, by the plainest algorithm of its collective.
pub struct Basic;

impl Module for Basic {
    fn plan(&self, shape: &Shape) -> Option<Plan> {
        Algorithm::of(shape.kind).next().map(Plan::Algorithm)
    }
}
