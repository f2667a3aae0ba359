//! Conversions between `f32` and the 16-bit floats.
//!
//! Those of the `half` crate branch or test the processor for each value, which keeps a loop from
//! being vectorized. Narrowing rounds to the nearest value, ties to even, and turns every NaN into
//! `NAN`.

use half::{bf16, f16};

/// How many more fraction bits `f32` has than `f16`, and than `bf16`.
const F16_SHIFT: u32 = f32::MANTISSA_DIGITS - f16::MANTISSA_DIGITS;
const BF16_SHIFT: u32 = f32::MANTISSA_DIGITS - bf16::MANTISSA_DIGITS;

/// The difference between the exponent biases of `f32` and `f16`, in place in an `f32`.
const REBIAS: u32 = (127 - 15) << 23;

/// The `f32`s just above this are as far apart as the subnormal `f16`s, 2^-24, so the low bits of
/// its sum with a subnormal are that subnormal's own.
const SUBNORMAL_BASE: f32 = 0.5;

const SIGN: u32 = 0x8000;

#[inline(always)]
pub(super) fn widen_bf16(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << BF16_SHIFT)
}

#[inline(always)]
pub(super) fn narrow_to_bf16(value: f32) -> bf16 {
    let rounded = round_off(value.to_bits(), BF16_SHIFT);
    bf16::from_bits(if value.is_nan() { bf16::NAN.to_bits().into() } else { rounded } as u16)
}

#[inline(always)]
pub(super) fn widen_f16(value: f16) -> f32 {
    let bits = u32::from(value.to_bits());
    let magnitude = bits & !SIGN;
    let widened = if magnitude < f16::MIN_POSITIVE.to_bits().into() {
        (f32::from_bits(SUBNORMAL_BASE.to_bits() | magnitude) - SUBNORMAL_BASE).to_bits()
    } else if magnitude < f16::INFINITY.to_bits().into() {
        (magnitude << F16_SHIFT) + REBIAS
    } else {
        magnitude << F16_SHIFT | f32::INFINITY.to_bits()
    };
    f32::from_bits((bits & SIGN) << 16 | widened)
}

#[inline(always)]
pub(super) fn narrow_to_f16(value: f32) -> f16 {
    let magnitude = value.abs();
    let narrowed = if magnitude < const { f16::MIN_POSITIVE.to_f32_const() } {
        (magnitude + SUBNORMAL_BASE).to_bits() - SUBNORMAL_BASE.to_bits()
    } else {
        round_off(magnitude.to_bits() - REBIAS, F16_SHIFT).min(f16::INFINITY.to_bits().into())
    };
    let bits = value.to_bits() >> 16 & SIGN | narrowed;
    f16::from_bits(if value.is_nan() { f16::NAN.to_bits().into() } else { bits } as u16)
}

/// Drops the low `count` bits. A carry out of the fraction rightly raises the exponent.
#[inline(always)]
fn round_off(bits: u32, count: u32) -> u32 {
    let is_odd = bits >> count & 1;
    bits.wrapping_add((1 << (count - 1)) - 1 + is_odd) >> count
}

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! agrees_with_the_half_crate {
        ($test:ident, $float:ident, $widen:ident, $narrow:ident) => {
            /// Tries every value, and both sides of the tie between it and the next.
            #[test]
            fn $test() {
                let values = (0..=u16::MAX).map($float::from_bits);
                for value in values.filter(|value| value.is_finite()) {
                    let wide = $widen(value);
                    assert_eq!(wide.to_bits(), value.to_f32().to_bits());
                    let next = $float::from_bits(value.to_bits() + 1).to_f32();
                    let tie = wide.midpoint(next);
                    for near in [wide, tie.next_down(), tie, tie.next_up()] {
                        assert_eq!($narrow(near).to_bits(), $float::from_f32(near).to_bits());
                    }
                }
            }
        };
    }

    agrees_with_the_half_crate!(f16_conversions_are_exact, f16, widen_f16, narrow_to_f16);
    agrees_with_the_half_crate!(bf16_conversions_are_exact, bf16, widen_bf16, narrow_to_bf16);

    #[test]
    fn f16_overflows_halfway_past_its_greatest_value() {
        assert_eq!(narrow_to_f16(65520_f32.next_down()), f16::MAX);
        assert_eq!(narrow_to_f16(65520.0), f16::INFINITY);
    }
}
