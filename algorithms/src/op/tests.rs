//! Every method of every kernel, against scalar references that share no code with it.

use std::cmp::Ordering;
use std::fmt::Debug;

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::{Complex, bf16, f16};

/// Past two 512-bit vectors of bytes, and then past the unrolled loop that the compiler makes.
fn lengths() -> impl Iterator<Item = usize> {
    (0..=130).chain([1021])
}

fn seeded() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::XorShift)
}

/// Random bits, or half of the time one of `edges`.
fn draw<T: Pod>(rng: &mut TestRng, edges: &[T]) -> T {
    let bits = [(); 4].map(|()| rng.next_u64());
    let random = bytemuck::pod_read_unaligned(&cast_slice(&bits)[..size_of::<T>()]);
    edges.get(bits[3] as usize % (2 * edges.len())).copied().unwrap_or(random)
}

/// Checks that every method makes `expected` of `lower` and `higher`, and writes nowhere else.
fn check_methods(reducer: &dyn Reducer, lower: &[u8], higher: &[u8], expected: &[u8], what: &str) {
    let count = expected.len() / reducer.width();
    let (left, right) = (count % 17, count % 7);
    let shifted = |bytes: &[u8], by| [&vec![0xa5; by], bytes, &[0xa5; 64]].concat();
    let (lower, higher) = (shifted(lower, left), shifted(higher, right));
    let (at_left, at_right) = (left..left + expected.len(), right..right + expected.len());
    let (low, high) = (&lower[at_left.clone()], &higher[at_right.clone()]);

    let mut lefts = [lower.clone(), shifted(&vec![0; expected.len()], left), lower.clone()];
    let mut rights = [higher.clone(), higher.clone()];
    reducer.append(&mut lefts[0][at_left.clone()], high);
    reducer.prepend(&mut rights[0][at_right.clone()], low);
    reducer.combine(&mut lefts[1][at_left.clone()], low, high);
    reducer.combine_both(&mut lefts[2][at_left], &mut rights[1][at_right]);

    for (method, result) in ["append", "combine", "combine_both"].iter().zip(lefts) {
        assert_eq!(result, shifted(expected, left), "{method} of {count} x {what}");
    }
    for (method, result) in ["prepend", "combine_both"].iter().zip(rights) {
        assert_eq!(result, shifted(expected, right), "{method} of {count} x {what}");
    }
}

fn identity<T: Element>(op: &impl Op<T>) -> Option<T> {
    let mut bytes = vec![0xa5; 3 * size_of::<T>()];
    let last = 2 * size_of::<T>();
    op.reducer()
        .fill_identity(&mut bytes)
        .then(|| bytemuck::checked::pod_read_unaligned(&bytes[last..]))
}

fn check<T: Element + PartialEq + Debug>(
    op: impl Op<T>,
    draw: impl Fn(&mut TestRng) -> T,
    reference: impl Fn(T, T) -> T,
    expected_identity: T,
) {
    let what = format!("{}, {}", Name::of::<T>(), op.name());
    assert_eq!(identity(&op), Some(expected_identity), "identity of {what}");
    let rng = &mut seeded();
    for length in lengths() {
        let [lower, higher] = [(); 2].map(|()| (0..length).map(|_| draw(rng)).collect::<Vec<T>>());
        let expected: Vec<T> = lower.iter().zip(&higher).map(|(&a, &b)| reference(a, b)).collect();
        let [lower, higher, expected] = [&lower, &higher, &expected].map(|data| cast_slice(data));
        check_methods(op.reducer(), lower, higher, expected, &what);
    }
}

/// Checks `Min`, `Max`, `MinLoc` and `MaxLoc`, given the order of all values but NaN.
fn check_extremes<T: Real + PartialEq + Debug>(
    edges: &[T],
    [least, greatest]: [T; 2],
    order: fn(&T, &T) -> Ordering,
    nan: Option<T>,
) {
    let best = |wanted: Ordering, a: Loc<T>, b: Loc<T>| {
        let is_nan = |loc: &Loc<T>| loc.value().ne(&loc.value());
        if let Some(index) = [a, b].into_iter().filter(is_nan).map(Loc::index).min() {
            return Loc::new(nan.unwrap(), index);
        }
        match order(&a.value(), &b.value()) {
            Ordering::Equal => Loc::new(a.value(), a.index().min(b.index())),
            found if found == wanted => a,
            _ => b,
        }
    };
    let best_value = |wanted, a, b| best(wanted, Loc::new(a, 0), Loc::new(b, 0)).value();
    let value = |rng: &mut TestRng| draw(rng, edges);
    let loc = |rng: &mut TestRng| Loc::new(value(rng), draw(rng, &[0, 1, usize::MAX]));
    check(Min, value, |a, b| best_value(Ordering::Less, a, b), greatest);
    check(Max, value, |a, b| best_value(Ordering::Greater, a, b), least);
    check(MinLoc, loc, |a, b| best(Ordering::Less, a, b), Loc::new(greatest, usize::MAX));
    check(MaxLoc, loc, |a, b| best(Ordering::Greater, a, b), Loc::new(least, usize::MAX));
}

fn finished<T: Pod + Element>(op: impl Op<T>, totals: &[T], ranks: usize) -> Vec<u8> {
    let mut bytes = [&[0], cast_slice(totals)].concat();
    op.reducer().finish(&mut bytes[1..], ranks);
    bytes.split_off(1)
}

#[test]
fn sums_wrap_at_every_index() {
    fn check_sum<T: Element>(op: impl Op<T>, values: [T; 3]) {
        for length in lengths() {
            let [lower, higher, sum] = values.map(|value| cast_slice(&[value]).repeat(length));
            check_methods(op.reducer(), &lower, &higher, &sum, "a sum that wraps");
        }
    }
    check_sum(Sum, [16_384_i16, 16_384, -32_768]);
    check_sum(Sum, [5_u8, 253, 2]);
}

macro_rules! integer_tests {
    ($($test:ident $integer:ident)*) => {$(
        #[test]
        fn $test() {
            let edges = [$integer::MIN, $integer::MAX, $integer::MAX / 2 + 1, 0, 1, !0];
            let value = |rng: &mut TestRng| draw(rng, &edges);
            check(Sum, value, $integer::wrapping_add, 0);
            check(Prod, value, $integer::wrapping_mul, 1);
            check(And, value, |a, b| a & b, !0);
            check(Or, value, |a, b| a | b, 0);
            check(Xor, value, |a, b| a ^ b, 0);
            check_extremes(&edges, [$integer::MIN, $integer::MAX], Ord::cmp, None);
        }
    )*};
}

integer_tests! {
    u8_kernels u8 u16_kernels u16 u32_kernels u32 u64_kernels u64 u128_kernels u128
    i8_kernels i8 i16_kernels i16 i32_kernels i32 i64_kernels i64 i128_kernels i128
    usize_kernels usize isize_kernels isize
}

macro_rules! edges {
    ($float:ident) => {{
        let [zero, subnormal] = [0, 1].map($float::from_bits);
        let signalling_nan = $float::from_bits($float::INFINITY.to_bits() + 5);
        let small = [zero, subnormal, $float::MIN_POSITIVE, $float::EPSILON];
        let positive =
            [small, [$float::MAX, $float::INFINITY, $float::NAN, signalling_nan]].concat();
        positive.into_iter().flat_map(|edge| [edge, -edge]).collect::<Vec<_>>()
    }};
}

macro_rules! canonical {
    ($float:ident) => {
        |value: $float| match value.is_nan() {
            true => $float::NAN,
            false => value,
        }
    };
}

macro_rules! float_tests {
    ($($test:ident $float:ident)*) => {$(
        #[test]
        fn $test() {
            let (edges, canonical) = (edges!($float), canonical!($float));
            let [zero, one, three] = [0_u8, 1, 3].map($float::from);
            let value = |rng: &mut TestRng| draw(rng, &edges);
            check(Sum, value, |a, b| canonical(a + b), zero);
            check(Avg, value, |a, b| canonical(a + b), zero);
            check(Prod, value, |a, b| canonical(a * b), one);
            let range = [$float::NEG_INFINITY, $float::INFINITY];
            check_extremes(&edges, range, $float::total_cmp, Some($float::NAN));

            let rng = &mut seeded();
            let totals: Vec<_> = (0..1021).map(|_| value(rng)).collect();
            let thirds: Vec<_> = totals.iter().map(|&total| canonical(total / three)).collect();
            assert_eq!(finished(Avg, &totals, 3), cast_slice(&thirds));
            assert_eq!(finished(Sum, &totals, 3), cast_slice(&totals));
        }
    )*};
}

float_tests!(f16_kernels f16 bf16_kernels bf16 f32_kernels f32 f64_kernels f64);

macro_rules! complex_tests {
    ($($test:ident $float:ident)*) => {$(
        #[test]
        fn $test() {
            let (edges, part) = (edges!($float), canonical!($float));
            let canonical = |value: Complex<$float>| Complex::new(part(value.re), part(value.im));
            let value = |rng: &mut TestRng| Complex::new(draw(rng, &edges), draw(rng, &edges));
            check(Sum, value, |a, b| canonical(a + b), Complex::ZERO);
            check(Prod, value, |a, b| canonical(a * b), Complex::ONE);
            let average = finished(Avg, &[Complex::<$float>::new(6.0, -1.0)], 4);
            assert_eq!(pod_collect_to_vec::<u8, $float>(&average), [1.5, -0.25]);
        }
    )*};
}

complex_tests!(complex32_kernels f32 complex64_kernels f64);

#[test]
fn bool_kernels() {
    let value = |rng: &mut TestRng| rng.next_u32() % 2 == 1;
    check(And, value, |a, b| a && b, true);
    check(Or, value, |a, b| a || b, false);
    check(Xor, value, |a, b| a != b, false);
}

#[test]
fn invalid_bytes_reach_the_output_but_not_the_operator() {
    let closure = ordered("implies", |a: bool, b: bool| {
        assert!(u8::from(a) <= 1 && u8::from(b) <= 1);
        !a || b
    });
    let [lower, higher, expected] =
        [[2, 0, 1, 255, 7], [0, 3, 4, 1, 7], [2, 3, 4, 255, 7]].map(|bytes| bytes.repeat(60));
    for op in [&And as &dyn Op<bool>, &Or, &Xor, &closure] {
        check_methods(op.reducer(), &lower, &higher, &expected, &op.name().to_string());
    }
}

#[test]
fn a_closure_gets_its_operands_in_rank_order() {
    let compose = |[a, b, _]: [u16; 3], [c, d, last]: [u16; 3]| {
        [c.wrapping_mul(a), c.wrapping_mul(b).wrapping_add(d), last]
    };
    let op = ordered("compose", compose).with_identity([1, 0, 0]);
    check(op, |rng| draw(rng, &[[0; 3]]), compose, [1, 0, 0]);
}

#[test]
fn operators_describe_themselves() {
    let describe = |op: &dyn Op<u32>| (op.name(), op.reducer().is_commutative(), identity(&op));
    assert_eq!(describe(&Prod), (Name::new("Prod"), true, Some(1)));
    assert_eq!(describe(&ordered("first", |a, _| a)), (Name::new("first"), false, None));
    assert_eq!(describe(&commutative("most", u32::max)), (Name::new("most"), true, None));
}
