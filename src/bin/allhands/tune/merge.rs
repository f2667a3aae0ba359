//! From times at some sizes to ranges of sizes, each with one algorithm.

use std::ops::RangeInclusive;

/// What a change of algorithm between neighbouring sizes must gain, as a factor of time. Noise seldom
/// pays for one change, and an island of one size has to pay for two.
const CHANGE: f64 = 1.08;

/// An algorithm for each size: the series with the least product of times and [`CHANGE`]s, by
/// Viterbi's algorithm. Each row of `times` is one size. Ties go to the first algorithm.
pub(super) fn choose(times: &[&[f64]]) -> Vec<usize> {
    // The best series so far that ends in each algorithm, and the logarithm of its product.
    let mut series = vec![(0.0, Vec::new()); times.first().map_or(0, |row| row.len())];
    let best = |series: &[(f64, Vec<usize>)]| {
        series.iter().min_by(|a, b| a.0.total_cmp(&b.0)).cloned().unwrap_or_default()
    };
    for row in times {
        let (least, leader) = best(&series);
        for (algorithm, (cost, choices)) in series.iter_mut().enumerate() {
            if least + CHANGE.ln() < *cost {
                (*cost, *choices) = (least + CHANGE.ln(), leader.clone());
            }
            *cost += row[algorithm].max(f64::MIN_POSITIVE).ln();
            choices.push(algorithm);
        }
    }
    best(&series).1
}

/// Divides `span` among the `choices` made at rising `sizes`. Ranges meet at the geometric mean of
/// the sizes between which the choice changes.
pub(super) fn ranges(
    sizes: &[usize],
    choices: &[usize],
    span: RangeInclusive<usize>,
) -> Vec<(RangeInclusive<usize>, usize)> {
    let (mut ranges, mut start) = (Vec::new(), *span.start());
    for (at, &choice) in choices.iter().enumerate() {
        let end = match choices.get(at + 1) {
            Some(&next) if next == choice => continue,
            Some(_) => (sizes[at] as u128 * sizes[at + 1] as u128).isqrt() as usize,
            None => *span.end(),
        };
        ranges.push((start..=end, choice));
        start = end;
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_crossing_is_found_and_noise_is_not() {
        let noisy: [&[f64]; 6] =
            [&[1.0, 2.0], &[1.1, 1.0], &[1.0, 1.5], &[1.5, 1.0], &[1.0, 1.1], &[2.0, 1.0]];
        assert_eq!(choose(&noisy), [0, 0, 0, 1, 1, 1]);
        assert_eq!(choose(&[&[1.0, 2.0], &[2.0, 1.0], &[1.0, 2.0]]), [0, 1, 0]);
        assert_eq!(choose(&[&[0.0, 0.0], &[1.0, 1.0]]), [0, 0]);
    }

    #[test]
    fn ranges_meet_between_the_sizes() {
        let found = ranges(&[8, 64, 256, 1024], &[2, 2, 0, 1], 0..=usize::MAX);
        assert_eq!(found, [(0..=128, 2), (128..=512, 0), (512..=usize::MAX, 1)]);
    }
}
