//! Times the reduction kernels beside a memory copy.
//!
//! `cargo bench -p allhands-algorithms --bench kernels -- large/` runs one group: `large` has every
//! built-in kernel on data that no cache holds, and `piece` the sizes that links deliver.

use std::cell::LazyCell;
use std::hint::black_box;
use std::time::{Duration, Instant};

use allhands_algorithms::op::{
    self, And, Avg, Loc, Max, MaxLoc, Min, MinLoc, Op, Or, Prod, Sum, Xor,
};
use allhands_algorithms::{Complex, Element, bf16, f16};
use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, BenchmarkId, Criterion, SamplingMode, Throughput};

const LARGE_BYTES: usize = 64 << 20;
const PIECE_BYTES: [usize; 4] = [8, 1 << 10, 16 << 10, 64 << 10];
const PAGE_BYTES: usize = 4096;

/// Times `append` on values in no order, so that a kernel that branches would show it.
fn append<T: Element>(
    group: &mut BenchmarkGroup<WallTime>,
    type_name: &str,
    value: impl Fn(u32) -> T,
    operators: &[&dyn Op<T>],
) {
    let count = (LARGE_BYTES / size_of::<T>()) as u32;
    let values = LazyCell::new(|| (0..2 * count).map(|at| value(scramble(at))).collect::<Vec<T>>());
    let mut own = Vec::new();
    for operator in operators {
        group.bench_function(format!("{}/{type_name}", operator.name()), |bencher| {
            let bytes: &[u8] = bytemuck::cast_slice(&values);
            let (lower, higher) = bytes.split_at(bytes.len() / 2);
            let mut time_once = || {
                lower.clone_into(&mut own);
                let start = Instant::now();
                operator.reducer().append(&mut own, higher);
                start.elapsed()
            };
            bencher.iter_custom(|iterations| (0..iterations).map(|_| time_once()).sum());
        });
    }
}

fn scramble(index: u32) -> u32 {
    let mixed = index.wrapping_mul(0x9e37_79b9);
    (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b)
}

/// A float from -2 to 2.
fn float(random: u32) -> f32 {
    random.cast_signed() as f32 / (1 << 30) as f32
}

fn large(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("large");
    group.throughput(Throughput::Bytes(LARGE_BYTES as u64)).sampling_mode(SamplingMode::Flat);
    group.bench_function("copy", |bencher| {
        let (mut own, other) = (vec![1_u8; LARGE_BYTES], vec![2_u8; LARGE_BYTES]);
        bencher.iter(|| black_box(&mut own).copy_from_slice(&other));
    });

    macro_rules! reals {
        ($operators:expr; $($real:ident $value:expr),*) => {$(
            append::<$real>(&mut group, stringify!($real), $value, $operators);
            let located = |random| Loc::<$real>::new($value(random), random as usize);
            append(&mut group, stringify!($real), located, &[&MinLoc, &MaxLoc]);
        )*};
    }
    macro_rules! integers {
        ($($integer:ident)*) => {
            reals!(&[&Sum, &Prod, &Min, &Max, &And, &Or, &Xor]; $($integer |random| random as _),*)
        };
    }
    integers!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128);
    reals!(&[&Sum, &Prod, &Min, &Max, &Avg];
        f16 |random| f16::from_f32(float(random)),
        bf16 |random| bf16::from_f32(float(random)),
        f32 float,
        f64 |random| float(random).into()
    );
    let complex32 = |random| Complex::new(float(random), float(!random));
    append(&mut group, "Complex<f32>", complex32, &[&Sum, &Prod, &Avg]);
    let complex64 = |random| Complex::<f64>::new(float(random).into(), float(!random).into());
    append(&mut group, "Complex<f64>", complex64, &[&Sum, &Prod, &Avg]);
    append(&mut group, "bool", |random| random >> 31 == 0, &[&And, &Or, &Xor]);
    append(&mut group, "f32", float, &[&op::commutative("closure", |a: f32, b| a + b)]);
}

/// `length` bytes of `storage` that start `offset` bytes into a page.
fn placed(storage: &mut Vec<u8>, offset: usize, length: usize) -> &mut [u8] {
    storage.resize(PAGE_BYTES + offset + length, 0);
    let page = storage.as_ptr().align_offset(PAGE_BYTES);
    &mut storage[page + offset..][..length]
}

/// `f32` sums of a caller's `Vec`, aligned to 16 bytes, and a link's slot, aligned to a cache line.
fn piece(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("piece");
    let sum = black_box(Op::<f32>::reducer(&Sum));
    for bytes in PIECE_BYTES {
        let (mut own, mut slot) = (Vec::new(), Vec::new());
        let (own, slot) = (placed(&mut own, 16, bytes), placed(&mut slot, PAGE_BYTES / 2, bytes));
        group.throughput(Throughput::Bytes(bytes as u64));
        group.bench_function(BenchmarkId::new("copy", bytes), |bencher| {
            bencher.iter(|| black_box(&mut *own).copy_from_slice(slot));
        });
        group.bench_function(BenchmarkId::new("append", bytes), |bencher| {
            bencher.iter(|| sum.append(own, slot));
        });
        group.bench_function(BenchmarkId::new("combine_both", bytes), |bencher| {
            bencher.iter(|| sum.combine_both(own, slot));
        });
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(20))
        .measurement_time(Duration::from_millis(100))
        .configure_from_args();
    piece(&mut criterion);
    large(&mut criterion);
    criterion.final_summary();
}
