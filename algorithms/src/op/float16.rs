//! Conversions between `f32` and the 16-bit floats.
//!
//! Those of the `half` crate branch or test the processor for each value, which keeps a loop from
//! being vectorized. Narrowing rounds to the nearest value, ties to even, and turns every NaN into
//! `NAN`.

use half::{bf16, f16};

/// How many more fraction bits `f32` has than `f16`, and than `bf16`.
const F16_SHIFT: u32 = f32::MANTISSA_DIGITS - f16::MANTISSA_DIGITS;
const BF16_SHIFT: u32 = f32::MANTISSA_DIGITS - bf16::MANTISSA_DIGITS;

const F16_SIGN: u32 = 0x8000;
const F16_LEAST_NORMAL: f32 = f16::MIN_POSITIVE.to_f32_const();
const F32_EXPONENT: u32 = f32::INFINITY.to_bits();

#[inline(always)]
pub(super) fn widen_bf16(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << BF16_SHIFT)
}

#[inline(always)]
pub(super) fn narrow_to_bf16(value: f32) -> bf16 {
    // A carry out of the fraction rightly raises the exponent.
    let is_odd = value.to_bits() >> BF16_SHIFT & 1;
    let rounded = value.to_bits().wrapping_add((1 << (BF16_SHIFT - 1)) - 1 + is_odd) >> BF16_SHIFT;
    bf16::from_bits(if value.is_nan() { bf16::NAN.to_bits().into() } else { rounded } as u16)
}

#[inline(always)]
pub(super) fn widen_f16(value: f16) -> f32 {
    let bits = u32::from(value.to_bits());
    // Ones above the five exponent bits keep infinity and NaN, and scale the rest by 2^112.
    let scaled = f32::from_bits((bits & !F16_SIGN) << F16_SHIFT | 0b111 << 28);
    let if_normal = scaled * const { 1.0 / (1_u128 << 112) as f32 };
    // This removes the implicit leading one, and is the smaller of the two just for subnormals.
    let if_subnormal = if_normal + if_normal - F16_LEAST_NORMAL;
    let magnitude = if if_subnormal < if_normal { if_subnormal } else { if_normal };
    f32::from_bits((bits & F16_SIGN) << 16 | magnitude.to_bits())
}

#[inline(always)]
pub(super) fn narrow_to_f16(value: f32) -> f16 {
    const OVERFLOW: u32 = 65536_f32.to_bits();
    let magnitude = value.abs().to_bits().min(OVERFLOW);
    let exponent = (magnitude & F32_EXPONENT).max(F16_LEAST_NORMAL.to_bits());
    // The `f32`s from `base` up are spaced like the `f16`s around `value`, so adding it rounds.
    let base = f32::from_bits(exponent + (F16_SHIFT << 23));
    let significand = (base + f32::from_bits(magnitude)).to_bits() - base.to_bits();
    let narrowed = ((exponent - F16_LEAST_NORMAL.to_bits()) >> F16_SHIFT) + significand;
    let bits = value.to_bits() >> 16 & F16_SIGN | narrowed;
    f16::from_bits(if value.is_nan() { f16::NAN.to_bits().into() } else { bits } as u16)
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
