//! Operators made of closures.

use std::fmt;

use super::Op;
use super::kernel::{Kernel, Rule};
use crate::{Element, Name, Reducer};

/// An operator that is applied in rank order: `function(a, b)` gets `a` from lower ranks than `b`.
///
/// `function` must be associative and depend on nothing but its arguments. Ranks compare `name`, so
/// give each operator its own. Unlike a built-in operator, one that computes a NaN may give it a
/// different sign or payload on each rank.
///
/// ```
/// # use allhands_algorithms::op;
/// // Composes the maps x ↦ scale * x + shift.
/// let compose = op::ordered("compose", |[a, b]: [f64; 2], [c, d]| [c * a, c * b + d])
///     .with_identity([1.0, 0.0]);
/// ```
#[inline]
pub const fn ordered<T, F>(name: &'static str, function: F) -> Custom<T, F>
where
    T: Element,
    F: Fn(T, T) -> T + Send + Sync,
{
    Custom::new(name, function, false)
}

/// An operator whose operands may come in any order, which allows faster algorithms. The rest is as
/// for [`ordered`].
///
/// ```
/// # use allhands_algorithms::op;
/// let saturating_sum = op::commutative("saturating sum", u8::saturating_add).with_identity(0);
/// ```
#[inline]
pub const fn commutative<T, F>(name: &'static str, function: F) -> Custom<T, F>
where
    T: Element,
    F: Fn(T, T) -> T + Send + Sync,
{
    Custom::new(name, function, true)
}

/// An operator made by [`ordered`] or [`commutative`].
#[derive(Clone, Copy)]
pub struct Custom<T, F> {
    name: Name,
    kernel: Kernel<Closure<T, F>>,
}

impl<T: Element, F> Custom<T, F> {
    #[inline]
    const fn new(name: &'static str, function: F, is_commutative: bool) -> Self {
        let closure = Closure { function, is_commutative, identity: None };
        Self { name: Name::new(name), kernel: Kernel(closure) }
    }

    /// Sets the value that leaves any other unchanged. `exscan` needs it, as rank 0's result.
    #[must_use]
    pub const fn with_identity(mut self, identity: T) -> Self {
        self.kernel.0.identity = Some(identity);
        self
    }
}

impl<T: Element, F: Fn(T, T) -> T + Send + Sync> Op<T> for Custom<T, F> {
    #[inline]
    fn name(&self) -> Name {
        self.name
    }

    #[inline]
    fn reducer(&self) -> &dyn Reducer {
        &self.kernel
    }
}

impl<T, F> fmt::Debug for Custom<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Custom({})", self.name)
    }
}

#[derive(Clone, Copy)]
struct Closure<T, F> {
    function: F,
    is_commutative: bool,
    identity: Option<T>,
}

impl<T: Element, F: Fn(T, T) -> T + Send + Sync> Rule for Closure<T, F> {
    type Element = T;
    const SYMMETRIC: bool = false;

    fn is_commutative(&self) -> bool {
        self.is_commutative
    }

    fn identity(&self) -> Option<T> {
        self.identity
    }

    #[inline(always)]
    fn apply(&self, lower: T, higher: T) -> T {
        (self.function)(lower, higher)
    }
}
