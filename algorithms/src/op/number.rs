//! The arithmetic of the built-in operators.
//!
//! Nothing here branches, so that loops over it vectorize. Every NaN that comes out is the type's
//! `NAN`: which payload an instruction keeps depends on the processor and on the order in which the
//! compiler wrote the operands.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use num_complex::Complex;

use super::float16;
use crate::Element;

/// Integers, floats and complex numbers.
pub trait Number: Pod + Send + Sync {
    const ONE: Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

/// Floats and complex numbers.
pub trait Fractional: Number {
    fn divided_by(self, count: usize) -> Self;
}

/// The integers and floats, as a bound for code that is generic over a [`Loc`](super::Loc). It
/// cannot be implemented for other types.
pub trait Real: Number {
    /// An integer in the same order as the values.
    #[doc(hidden)]
    type Key: Ord + Copy;

    /// An integer of at least 64 bits that holds the bits of a value.
    #[doc(hidden)]
    type Word: Pod + Send + Sync;

    #[doc(hidden)]
    const LEAST: Self;
    #[doc(hidden)]
    const GREATEST: Self;

    /// The key for a minimum, where every NaN has one key, below all others.
    #[doc(hidden)]
    fn min_key(self) -> Self::Key;

    /// The key for a maximum, where every NaN has one key, above all others.
    #[doc(hidden)]
    fn max_key(self) -> Self::Key;

    #[doc(hidden)]
    fn from_key(key: Self::Key) -> Self;
    #[doc(hidden)]
    fn to_word(self) -> Self::Word;
    #[doc(hidden)]
    fn from_word(word: Self::Word) -> Self;

    #[inline(always)]
    #[doc(hidden)]
    fn lesser(self, other: Self) -> Self {
        Self::from_key(self.min_key().min(other.min_key()))
    }

    #[inline(always)]
    #[doc(hidden)]
    fn greater(self, other: Self) -> Self {
        Self::from_key(self.max_key().max(other.max_key()))
    }
}

/// Integers and `bool`.
pub trait Bitwise:
    Element
    + Zeroable
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
{
}

impl Bitwise for bool {}

macro_rules! integers {
    ($word:ty: $($integer:ty)*) => {$(
        impl Bitwise for $integer {}

        impl Number for $integer {
            const ONE: Self = 1;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }

        impl Real for $integer {
            type Key = Self;
            type Word = $word;
            const LEAST: Self = Self::MIN;
            const GREATEST: Self = Self::MAX;

            #[inline(always)]
            fn min_key(self) -> Self {
                self
            }

            #[inline(always)]
            fn max_key(self) -> Self {
                self
            }

            #[inline(always)]
            fn from_key(key: Self) -> Self {
                key
            }

            #[inline(always)]
            fn to_word(self) -> Self::Word {
                self as $word
            }

            #[inline(always)]
            fn from_word(word: Self::Word) -> Self {
                word as Self
            }
        }
    )*};
}

integers!(u64: u8 u16 u32 u64 usize i8 i16 i32 i64 isize);
integers!(u128: u128 i128);

/// `$widen` converts a float to the type that it is computed in, and `$narrow` rounds a result.
macro_rules! floats {
    ($($float:ty { one: $one:expr, key: $key:ty, in $wide:ty: $widen:expr, $narrow:expr })*) => {$(
        impl Number for $float {
            const ONE: Self = $one;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $narrow($widen(self) + $widen(other))
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $narrow($widen(self) * $widen(other))
            }
        }

        impl Fractional for $float {
            #[inline(always)]
            fn divided_by(self, count: usize) -> Self {
                $narrow($widen(self) / count as $wide)
            }
        }

        // A key is the magnitude, complemented if the sign is set. That puts -0 just below +0.
        impl Real for $float {
            type Key = $key;
            type Word = u64;
            const LEAST: Self = Self::NEG_INFINITY;
            const GREATEST: Self = Self::INFINITY;

            #[inline(always)]
            fn min_key(self) -> $key {
                !(-self).max_key()
            }

            #[inline(always)]
            fn max_key(self) -> $key {
                let bits = self.to_bits().cast_signed();
                let key = (bits & <$key>::MAX) ^ (bits >> (<$key>::BITS - 1));
                if self.is_nan() { <$key>::MAX } else { key }
            }

            #[inline(always)]
            fn from_key(key: $key) -> Self {
                let bits = key ^ (key >> (<$key>::BITS - 1) & <$key>::MAX);
                let value = Self::from_bits(bits.cast_unsigned());
                if value.is_nan() { Self::NAN } else { value }
            }

            #[inline(always)]
            fn to_word(self) -> Self::Word {
                self.to_bits().into()
            }

            #[inline(always)]
            fn from_word(word: Self::Word) -> Self {
                Self::from_bits(word as _)
            }
        }
    )*};
}

// `f32` has over twice the digits of the 16-bit types, so rounding twice equals rounding once.
floats! {
    f16 { one: f16::ONE, key: i16, in f32: float16::widen_f16, float16::narrow_to_f16 }
    bf16 { one: bf16::ONE, key: i16, in f32: float16::widen_bf16, float16::narrow_to_bf16 }
    f32 { one: 1.0, key: i32, in f32: f32::from, canonical_f32 }
    f64 { one: 1.0, key: i64, in f64: f64::from, canonical_f64 }
}

macro_rules! canonical {
    ($($name:ident $float:ty)*) => {$(
        /// Chooses between integers, since the compiler may take one NaN for another among floats.
        #[inline(always)]
        fn $name(value: $float) -> $float {
            <$float>::from_bits(if value.is_nan() { <$float>::NAN.to_bits() } else { value.to_bits() })
        }
    )*};
}

canonical!(canonical_f32 f32 canonical_f64 f64);

macro_rules! complex {
    ($($float:ty: $canonical:ident)*) => {$(
        impl Number for Complex<$float> {
            const ONE: Self = Self::new(1.0, 0.0);

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                Self::new(self.re.plus(other.re), self.im.plus(other.im))
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                let product = self * other;
                Self::new($canonical(product.re), $canonical(product.im))
            }
        }

        impl Fractional for Complex<$float> {
            #[inline(always)]
            fn divided_by(self, count: usize) -> Self {
                Self::new(self.re.divided_by(count), self.im.divided_by(count))
            }
        }
    )*};
}

complex!(f32: canonical_f32 f64: canonical_f64);
