//! The `tuned` component's module: the rule table.

use crate::{ALGORITHMS, CallKind, Module, Plan, Shape};

/// Chooses an algorithm by the shape of the call.
pub struct Tuned;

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
