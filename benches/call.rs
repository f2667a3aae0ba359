//! What one call costs a rank, apart from any link: `cargo bench --bench call`.

use std::hint::black_box;

use allhands::op::Sum;
use criterion::Criterion;
use futures::FutureExt;

fn alone(criterion: &mut Criterion) {
    let blocking = allhands::blocking::init().unwrap();
    let (world, mut data) = (blocking.as_async(), [1.0_f32; 2]);
    let mut group = criterion.benchmark_group("8-byte allreduce on one rank");
    group.bench_function("async", |bencher| {
        bencher.iter_custom(|calls| {
            let start = std::time::Instant::now();
            futures::executor::block_on(async {
                for _ in 0..calls {
                    world.allreduce(black_box(&mut data), Sum).await.unwrap();
                }
            });
            start.elapsed()
        });
    });
    group.bench_function("blocking", |bencher| {
        bencher.iter(|| blocking.allreduce(black_box(&mut data), Sum).unwrap());
    });
    group.bench_function("request", |bencher| {
        bencher.iter(|| world.iallreduce(black_box(data), Sum).now_or_never().unwrap().unwrap());
    });
}

fn main() {
    alone(&mut Criterion::default().configure_from_args());
}
