//! The built-in operators.

use std::marker::PhantomData;

#[cfg(target_arch = "x86_64")]
use super::f16c::{Lanes, Split, has_lanes};
use super::kernel::{Kernel, Rule};
use super::number::{Bitwise, Fractional, Number, Real};
use super::{Loc, Op};
use crate::{Name, Reducer};

/// The operator `O` on the number type `T`.
struct On<O, T>(PhantomData<(O, T)>);

macro_rules! operators {
    ($(
        $(#[$doc:meta])*
        $operator:ident<T: $bound:ident> on $element:ty {
            identity: $identity:expr,
            apply: $apply:expr,
            $(finish: $finish:expr,)?
            $(also on $lanes:ty,)?
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $operator;

        #[diagnostic::do_not_recommend]
        impl<T: $bound> Op<$element> for $operator {
            #[inline]
            fn name(&self) -> Name {
                const { Name::new(stringify!($operator)) }
            }

            #[inline]
            fn reducer(&self) -> &dyn Reducer {
                $(
                    #[cfg(target_arch = "x86_64")]
                    if has_lanes::<T>() {
                        return &Split {
                            lanes: Kernel(On::<Self, $lanes>(PhantomData)),
                            rest: Kernel(On::<Self, T>(PhantomData)),
                        };
                    }
                )?
                &Kernel(On::<Self, T>(PhantomData))
            }
        }

        impl<T: $bound> Rule for On<$operator, T> {
            type Element = $element;
            const SYMMETRIC: bool = true;

            fn identity(&self) -> Option<$element> {
                Some($identity)
            }

            #[inline(always)]
            fn apply(&self, lower: $element, higher: $element) -> $element {
                $apply(lower, higher)
            }

            $(
                const FINISHES: bool = true;

                #[inline(always)]
                fn finish(&self, total: $element, ranks: usize) -> $element {
                    $finish(total, ranks)
                }
            )?
        }
    )*};
}

operators! {
    /// The sum. Integers wrap.
    Sum<T: Number> on T {
        identity: T::zeroed(),
        apply: T::plus,
        also on Lanes,
    }

    /// The product. Integers wrap.
    Prod<T: Number> on T {
        identity: T::ONE,
        apply: T::times,
        also on Lanes,
    }

    /// The least value, or NaN if any is NaN. -0 is less than +0.
    Min<T: Real> on T {
        identity: T::GREATEST,
        apply: T::lesser,
    }

    /// The greatest value, or NaN if any is NaN. +0 is greater than -0.
    Max<T: Real> on T {
        identity: T::LEAST,
        apply: T::greater,
    }

    /// The [`Sum`], divided by the number of ranks that contributed. The sum has the type of the
    /// elements, so it can overflow where the average would not: `f16` ends at 65504.
    Avg<T: Fractional> on T {
        identity: T::zeroed(),
        apply: T::plus,
        finish: T::divided_by,
        also on Lanes,
    }

    /// The bitwise and of integers, or whether all `bool`s are true.
    And<T: Bitwise> on T {
        identity: !T::zeroed(),
        apply: T::bitand,
    }

    /// The bitwise or of integers, or whether any `bool` is true.
    Or<T: Bitwise> on T {
        identity: T::zeroed(),
        apply: T::bitor,
    }

    /// The bitwise exclusive or of integers, or whether an odd number of `bool`s are true.
    Xor<T: Bitwise> on T {
        identity: T::zeroed(),
        apply: T::bitxor,
    }

    /// The [`Min`] of the values of [`Loc`]s, with the lowest index that has it.
    MinLoc<T: Real> on Loc<T> {
        identity: Loc::new(T::GREATEST, usize::MAX),
        apply: Loc::lesser,
    }

    /// The [`Max`] of the values of [`Loc`]s, with the lowest index that has it.
    MaxLoc<T: Real> on Loc<T> {
        identity: Loc::new(T::LEAST, usize::MAX),
        apply: Loc::greater,
    }
}
