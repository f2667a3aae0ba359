//! The loops that apply an operator to slices.
//!
//! They are plain loops, which the compiler vectorizes once for each instruction set. The widest
//! that the processor has is chosen at run time.

use std::mem::{MaybeUninit, transmute_copy};

use allhands_transports::bulk::Pass;
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use crate::{Element, Reducer};

/// An operator on single elements.
pub(super) trait Rule: Send + Sync {
    type Element: Element;

    /// Whether swapping the operands never changes a bit, so that one loop serves for both orders.
    const SYMMETRIC: bool;

    /// Whether the result is the combination after [`Rule::finish`].
    const FINISHES: bool = false;

    fn is_commutative(&self) -> bool {
        Self::SYMMETRIC
    }

    fn identity(&self) -> Option<Self::Element>;

    /// Must be inlined, or the loops stay scalar.
    fn apply(&self, lower: Self::Element, higher: Self::Element) -> Self::Element;

    fn finish(&self, total: Self::Element, _ranks: usize) -> Self::Element {
        total
    }
}

/// A rule, applied to slices.
#[derive(Clone, Copy)]
pub(super) struct Kernel<R>(pub(super) R);

impl<R: Rule> Kernel<R> {
    /// Kept apart, so that the path of a few elements saves no registers.
    #[inline(never)]
    fn append_many(&self, own: &mut [u8], higher: &[u8]) {
        append(&self.0, cast_slice_mut(own), cast_slice(higher));
    }
}

impl<R: Rule> Reducer for Kernel<R> {
    fn width(&self) -> usize {
        const { assert!(size_of::<R::Element>() > 0, "elements of size zero cannot be reduced") };
        size_of::<R::Element>()
    }

    fn is_commutative(&self) -> bool {
        self.0.is_commutative()
    }

    fn append(&self, own: &mut [u8], higher: &[u8]) {
        // Choosing a vector loop would take longer than a few elements do.
        if own.len() <= 16 {
            append_each(&self.0, cast_slice_mut(own), cast_slice(higher));
        } else {
            self.append_many(own, higher);
        }
    }

    fn prepend(&self, own: &mut [u8], lower: &[u8]) {
        if R::SYMMETRIC {
            self.append(own, lower);
        } else {
            prepend(&self.0, cast_slice_mut(own), cast_slice(lower));
        }
    }

    fn combine(&self, output: &mut [u8], lower: &[u8], higher: &[u8]) {
        combine(&self.0, cast_slice_mut(output), cast_slice(lower), cast_slice(higher));
    }

    fn combine_both(&self, lower: &mut [u8], higher: &mut [u8]) {
        combine_both(&self.0, cast_slice_mut(lower), cast_slice_mut(higher));
    }

    fn fill_identity(&self, output: &mut [u8]) -> bool {
        let identity = self.0.identity().map(MaybeUninit::new);
        identity.map(|identity| cast_slice_mut(output).fill(Unaligned(identity))).is_some()
    }

    fn needs_finish(&self) -> bool {
        R::FINISHES
    }

    fn finish(&self, data: &mut [u8], ranks: usize) {
        if R::FINISHES {
            finish(&self.0, cast_slice_mut(data), ranks);
        }
    }
}

macro_rules! for_each_instruction_set {
    ($($function:item)*) => {$(
        // Other architectures need no list: NEON is part of every aarch64 processor.
        #[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2+f16c"))]
        $function
    )*};
}

for_each_instruction_set! {
    fn append<R: Rule>(rule: &R, own: &mut [Unaligned<R::Element>], higher: &[Unaligned<R::Element>]) {
        Pass::over(own).for_each(
            #[inline(always)]
            |block| append_each(rule, &mut own[block.clone()], &higher[block]),
        );
    }

    fn prepend<R: Rule>(rule: &R, own: &mut [Unaligned<R::Element>], lower: &[Unaligned<R::Element>]) {
        for (own, lower) in own.iter_mut().zip(lower) {
            own.0 = apply(rule, lower.0, own.0);
        }
    }

    fn combine<R: Rule>(
        rule: &R,
        output: &mut [Unaligned<R::Element>],
        lower: &[Unaligned<R::Element>],
        higher: &[Unaligned<R::Element>],
    ) {
        Pass::over(output).for_each(#[inline(always)] |block| {
            let operands = lower[block.clone()].iter().zip(&higher[block.clone()]);
            for (output, (lower, higher)) in output[block].iter_mut().zip(operands) {
                output.0 = apply(rule, lower.0, higher.0);
            }
        });
    }

    fn combine_both<R: Rule>(
        rule: &R,
        lower: &mut [Unaligned<R::Element>],
        higher: &mut [Unaligned<R::Element>],
    ) {
        Pass::over(lower).for_each(#[inline(always)] |block| {
            for (lower, higher) in lower[block.clone()].iter_mut().zip(&mut higher[block]) {
                let result = apply(rule, lower.0, higher.0);
                (lower.0, higher.0) = (result, result);
            }
        });
    }

    fn finish<R: Rule>(rule: &R, data: &mut [Unaligned<R::Element>], ranks: usize) {
        for element in data {
            if let Some(total) = checked(element.0) {
                element.0 = MaybeUninit::new(rule.finish(total, ranks));
            }
        }
    }
}

#[inline(always)]
fn append_each<R: Rule>(
    rule: &R,
    own: &mut [Unaligned<R::Element>],
    higher: &[Unaligned<R::Element>],
) {
    for (own, higher) in own.iter_mut().zip(higher) {
        own.0 = apply(rule, own.0, higher.0);
    }
}

/// An invalid operand becomes the result, so the check of the final bytes reports it.
#[inline(always)]
fn apply<R: Rule>(
    rule: &R,
    lower: Unchecked<R::Element>,
    higher: Unchecked<R::Element>,
) -> Unchecked<R::Element> {
    match (checked(lower), checked(higher)) {
        (Some(lower), Some(higher)) => MaybeUninit::new(rule.apply(lower, higher)),
        (None, _) => lower,
        (_, None) => higher,
    }
}

/// Bytes that may be no valid `T`, as when a peer sent them. They are always initialized: this file
/// makes them only of bytes or of a `T`, which has no padding.
type Unchecked<T> = MaybeUninit<T>;

#[inline(always)]
fn checked<T: Element>(element: Unchecked<T>) -> Option<T> {
    // SAFETY: the bytes are initialized. `CheckedBitPattern` promises that `T::Bits` has the layout
    // of `T` and admits every bit pattern, and that those which pass its check are values of `T`.
    unsafe {
        if T::is_valid_bit_pattern(&transmute_copy(&element)) {
            Some(element.assume_init())
        } else {
            None
        }
    }
}

/// An element at any alignment. The loops copy the field and not the whole, which the compiler
/// would move as one wide integer and then fail to vectorize.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T: Element>(Unchecked<T>);

// SAFETY: `Unchecked` admits every bit pattern.
unsafe impl<T: Element> Zeroable for Unaligned<T> {}

// SAFETY: `Unchecked` admits every bit pattern, and has no uninitialized bytes.
unsafe impl<T: Element> Pod for Unaligned<T> {}
