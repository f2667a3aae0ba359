//! The collectives that apply an operator.

use std::fmt::Debug;
use std::ops::Range;

use allhands::op::{self, And, Avg, Loc, Max, MaxLoc, Min, MinLoc, Op, Or, Prod, Sum, Xor};
use allhands::{Complex, Element, bf16, f16};

use super::{World, noise, uneven};

/// An operator's inputs, and what it should make of them.
struct Reference<T> {
    /// An element, from a few random bits.
    value: fn(u64) -> T,
    combine: fn(T, T) -> T,
    identity: Option<T>,
    finish: fn(T, usize) -> T,
}

impl<T: Element + Debug + PartialEq> Reference<T> {
    fn new(value: fn(u64) -> T, combine: fn(T, T) -> T, identity: impl Into<Option<T>>) -> Self {
        Self { value, combine, identity: identity.into(), finish: |total, _| total }
    }

    fn input(&self, rank: usize, indices: Range<usize>) -> Vec<T> {
        indices.map(|at| (self.value)(noise(rank, at))).collect()
    }

    /// The reduction over the first `ranks` ranks, one after another.
    fn over(&self, ranks: usize, indices: Range<usize>) -> Vec<T> {
        let reduce = |at| {
            let mut values = (0..ranks.max(1)).map(|rank| (self.value)(noise(rank, at)));
            let first = values.next().unwrap();
            match ranks {
                0 => self.identity.unwrap_or(first),
                _ => (self.finish)(values.fold(first, self.combine), ranks),
            }
        };
        indices.map(reduce).collect()
    }

    async fn check(&self, op: &dyn Op<T>, world: &World, count: usize, root: usize) {
        let (&World { rank, size, .. }, name) = (world, op.name());
        let (input, total) = (self.input(rank, 0..count), self.over(size, 0..count));

        let mut data = input.clone();
        call!(world.allreduce(&mut data, op));
        assert_eq!(data, total, "allreduce by {name}");

        data.copy_from_slice(&input);
        call!(world.reduce(&mut data, op, root));
        assert_eq!(&data, if rank == root { &total } else { &input }, "reduce by {name}");

        data.copy_from_slice(&input);
        call!(world.scan(&mut data, op));
        assert_eq!(data, self.over(rank + 1, 0..count), "scan by {name}");

        data.copy_from_slice(&input);
        call!(world.exscan(&mut data, op));
        assert_eq!(data, self.over(rank, 0..count), "exscan by {name}");

        call!(world.reduce_scatter(&self.input(rank, 0..count * size), &mut data, op));
        let block = rank * count..(rank + 1) * count;
        assert_eq!(data, self.over(size, block), "reduce_scatter by {name}");

        let counts: Vec<_> = (0..size).map(|owner| uneven(count, owner, root)).collect();
        let (start, all) = (counts[..rank].iter().sum(), self.input(rank, 0..counts.iter().sum()));
        let mut mine = self.input(999, 0..counts[rank]);
        call!(world.reduce_scatterv(&all, &mut mine, &counts, op));
        assert_eq!(mine, self.over(size, start..start + counts[rank]), "reduce_scatterv by {name}");
    }
}

/// One operator of each sort that the collectives treat differently.
pub(super) async fn check(world: &World, count: usize, root: usize) {
    in_rank_order(world, count, root).await;

    let mean = Reference::new(|bits| (bits % 1000) as f64, |a, b| a + b, 0.0);
    let mean = Reference { finish: |total, ranks| total / ranks as f64, ..mean };
    mean.check(&Avg, world, count, root).await;

    let parity = Reference::new(|bits| bits.is_multiple_of(3), |a, b| a ^ b, false);
    parity.check(&Xor, world, count, root).await;

    // Twelve bytes wide, and with no identity.
    let spread = |[a, b, c]: [u32; 3], [d, e, f]: [u32; 3]| [a.min(d), b.max(e), c.wrapping_add(f)];
    let reference = Reference::new(|bits| [bits as u32; 3], spread, None);
    reference.check(&op::commutative("spread", spread), world, count, root).await;
}

/// Composes affine maps, which no other order gets right. An element is three bytes wide.
pub(super) async fn in_rank_order(world: &World, count: usize, root: usize) {
    let compose = |[a, b, n]: [u8; 3], [c, d, m]: [u8; 3]| {
        [c.wrapping_mul(a), c.wrapping_mul(b).wrapping_add(d), n.wrapping_add(m)]
    };
    let reference =
        Reference::new(|bits| [bits as u8 | 1, (bits >> 8) as u8, 1], compose, [1, 0, 0]);
    let op = op::ordered("compose", compose).with_identity([1, 0, 0]);
    reference.check(&op, world, count, root).await;
}

/// Floats are small integers here, so that for up to five ranks no order of sums or products rounds.
pub(super) async fn built_in(world: &World, count: usize, root: usize) {
    macro_rules! check {
        ($value:expr, $($op:ident: $combine:expr, $identity:expr;)*) => {$(
            Box::pin(Reference::new($value, $combine, $identity).check(&$op, world, count, root)).await;
        )*};
    }
    macro_rules! integers {
        ($($type:ident)*) => {$(
            check! { |bits| (bits as $type).rotate_left(bits as u32),
                Sum: $type::wrapping_add, 0;
                Prod: $type::wrapping_mul, 1;
                Min: $type::min, $type::MAX;
                Max: $type::max, $type::MIN;
                And: |a: $type, b| a & b, !0;
                Or: |a: $type, b| a | b, 0;
                Xor: |a: $type, b| a ^ b, 0;
            }
        )*};
    }
    macro_rules! floats {
        ($($type:ident)*) => {$(
            let value = |bits| $type::from((bits % 7) as i8 - 3);
            check! { value,
                Sum: |a: $type, b| a + b, $type::from(0_i8);
                Prod: |a: $type, b| a * b, $type::from(1_i8);
                Min: $type::min, $type::INFINITY;
                Max: $type::max, $type::NEG_INFINITY;
            }
            let sum = Reference::new(value, |a: $type, b| a + b, $type::from(0_i8));
            let mean = Reference { finish: |total, ranks| total / $type::from(ranks as i8), ..sum };
            mean.check(&Avg, world, count, root).await;
        )*};
    }
    integers!(u8 i8 u16 i16 u32 i32 u64 i64 u128 i128 usize isize);
    floats!(f16 bf16 f32 f64);
    check! { |bits| bits.is_multiple_of(3),
        And: |a: bool, b| a & b, true;
        Or: |a: bool, b| a | b, false;
    }
    check! { |bits| Complex::new((bits % 5) as f32, (bits % 3) as f32),
        Sum: |a: Complex<f32>, b| a + b, Complex::new(0.0, 0.0);
        Prod: |a: Complex<f32>, b| a * b, Complex::new(1.0, 0.0);
    }
    check! { |bits| Loc::new((bits % 3) as i16, bits as usize),
        MinLoc: |a, b| std::cmp::min_by_key(a, b, |loc: &Loc<i16>| (loc.value(), loc.index())),
            Loc::new(i16::MAX, usize::MAX);
        MaxLoc: |a, b| std::cmp::min_by_key(a, b, |loc: &Loc<i16>| (-loc.value(), loc.index())),
            Loc::new(i16::MIN, usize::MAX);
    }
}
