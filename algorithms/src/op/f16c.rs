//! Arithmetic on `f16`s that the processor converts, eight at a time. The compiler cannot find those
//! instructions by itself, and converting in software takes three times as long as a copy.

use std::any::TypeId;
use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

use bytemuck::{Pod, Zeroable, cast};
use half::f16;

use super::number::{Fractional, Number};
use crate::Reducer;

/// Whether elements of type `T` can be worked on as [`Lanes`].
#[inline]
pub(super) fn has_lanes<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<f16>()
        && is_x86_feature_detected!("f16c")
        && is_x86_feature_detected!("avx2")
}

/// No arithmetic may be done on these unless [`has_lanes`] has allowed it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Lanes([f16; 8]);

impl Lanes {
    #[inline(always)]
    fn zip(self, other: Self, apply: impl Fn(f32, f32) -> f32) -> Self {
        // SAFETY: the processor has F16C and AVX, by the rule on this type.
        unsafe {
            let mut own: [f32; 8] = cast(_mm256_cvtph_ps(cast(self)));
            let other: [f32; 8] = cast(_mm256_cvtph_ps(cast(other)));
            for (own, other) in own.iter_mut().zip(other) {
                *own = apply(*own, other);
            }
            cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(own)))
        }
    }
}

impl Number for Lanes {
    const ONE: Self = Self([f16::ONE; 8]);

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.zip(other, f32::plus)
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self.zip(other, f32::times)
    }
}

impl Fractional for Lanes {
    #[inline(always)]
    fn divided_by(self, count: usize) -> Self {
        self.zip(self, |total, _| total.divided_by(count))
    }
}

/// Gives the whole [`Lanes`] of each slice to one reducer, and the elements after them to another.
pub(super) struct Split<L, R> {
    pub(super) lanes: L,
    pub(super) rest: R,
}

/// How many leading `bytes` are whole lanes.
fn cut(bytes: &[u8]) -> usize {
    bytes.len() - bytes.len() % size_of::<Lanes>()
}

impl<L: Reducer, R: Reducer> Reducer for Split<L, R> {
    fn width(&self) -> usize {
        self.rest.width()
    }

    fn is_commutative(&self) -> bool {
        self.rest.is_commutative()
    }

    fn append(&self, own: &mut [u8], higher: &[u8]) {
        let at = cut(own);
        self.lanes.append(&mut own[..at], &higher[..at]);
        self.rest.append(&mut own[at..], &higher[at..]);
    }

    fn prepend(&self, own: &mut [u8], lower: &[u8]) {
        let at = cut(own);
        self.lanes.prepend(&mut own[..at], &lower[..at]);
        self.rest.prepend(&mut own[at..], &lower[at..]);
    }

    fn combine(&self, output: &mut [u8], lower: &[u8], higher: &[u8]) {
        let at = cut(output);
        self.lanes.combine(&mut output[..at], &lower[..at], &higher[..at]);
        self.rest.combine(&mut output[at..], &lower[at..], &higher[at..]);
    }

    fn combine_both(&self, lower: &mut [u8], higher: &mut [u8]) {
        let at = cut(lower);
        self.lanes.combine_both(&mut lower[..at], &mut higher[..at]);
        self.rest.combine_both(&mut lower[at..], &mut higher[at..]);
    }

    fn fill_identity(&self, output: &mut [u8]) -> bool {
        self.rest.fill_identity(output)
    }

    fn needs_finish(&self) -> bool {
        self.rest.needs_finish()
    }

    fn finish(&self, data: &mut [u8], ranks: usize) {
        let at = cut(data);
        self.lanes.finish(&mut data[..at], ranks);
        self.rest.finish(&mut data[at..], ranks);
    }
}
