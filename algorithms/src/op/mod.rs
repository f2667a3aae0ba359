//! Reduction operators.
//!
//! | Operator | Elements |
//! |---|---|
//! | [`Sum`], [`Prod`] | integers, floats, complex numbers |
//! | [`Min`], [`Max`] | integers, floats |
//! | [`Avg`] | floats, complex numbers |
//! | [`And`], [`Or`], [`Xor`] | integers, `bool` |
//! | [`MinLoc`], [`MaxLoc`] | a [`Loc`] of an integer or a float |
//! | your own, by [`ordered`] or [`commutative`] | any [`Element`] |
//!
//! The floats are `f32`, `f64`, [`f16`](struct@crate::f16) and [`bf16`](crate::bf16), and the
//! complex numbers are [`Complex`](crate::Complex) of `f32` or `f64`.
//!
//! Built-in operators give the same bits on every processor. Integers wrap on overflow. A result
//! that is not a number is always the type's `NAN`, whatever the sign and payload of the operands.

mod builtin;
mod custom;
#[cfg(target_arch = "x86_64")]
mod f16c;
mod float16;
mod kernel;
mod loc;
mod number;
#[cfg(test)]
mod tests;

pub use builtin::{And, Avg, Max, MaxLoc, Min, MinLoc, Or, Prod, Sum, Xor};
pub use custom::{Custom, commutative, ordered};
pub use loc::Loc;
pub use number::Real;

use crate::{Element, Name, Reducer};

/// An associative operator on elements of type `T`.
///
/// ```
/// # use allhands_algorithms::op::{Op, Xor};
/// Op::<u32>::name(&Xor);
/// ```
///
/// A pair that makes no sense does not compile:
///
/// ```compile_fail,E0277
/// # use allhands_algorithms::op::{Op, Xor};
/// Op::<f32>::name(&Xor);
/// ```
///
/// ```compile_fail,E0277
/// # use allhands_algorithms::op::{Avg, Op};
/// Op::<u32>::name(&Avg);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot reduce elements of type `{T}`",
    label = "not an operator on `{T}`",
    note = "`Sum` and `Prod` take numbers, `Min` and `Max` integers and floats, `Avg` floats and \
            complex numbers, `And`, `Or` and `Xor` integers and `bool`, `MinLoc` and `MaxLoc` a `Loc`",
    note = "`op::ordered` and `op::commutative` make an operator of a closure"
)]
pub trait Op<T: Element>: Send + Sync {
    /// The name that ranks compare, to be sure that they all apply the same operator.
    fn name(&self) -> Name;

    /// The operator as algorithms use it, on bytes.
    fn reducer(&self) -> &dyn Reducer;
}

#[diagnostic::do_not_recommend]
impl<T: Element, O: Op<T> + ?Sized> Op<T> for &O {
    #[inline]
    fn name(&self) -> Name {
        O::name(self)
    }

    #[inline]
    fn reducer(&self) -> &dyn Reducer {
        O::reducer(self)
    }
}
