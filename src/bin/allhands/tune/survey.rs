//! What there is to measure for one team, the times found, and the rules that follow.

use std::fmt::Write;

use allhands::CallKind;
use allhands::component::{Algorithm, Rule, Shape, Team};
use allhands::config::Size;
use anyhow::{Context, Result};

use super::trial::Trial;
use super::{Args, merge};
use crate::bench::Workload;
use crate::names;

/// Up to this size only latency counts, so it stands for all smaller ones.
const TINY: usize = 64;

/// One collective at one size.
pub(super) struct Point {
    shape: Shape,
    /// The least seconds seen for each of the collective's algorithms, or infinity.
    times: Vec<f64>,
    /// Whether it stands for all larger sizes.
    is_huge: bool,
}

impl Point {
    /// Times each algorithm that applies by `time`, which is given the bytes as well.
    pub(super) async fn measure(
        &mut self,
        trial: &Trial,
        time: impl AsyncFn(Workload, usize) -> Result<f64>,
    ) -> Result<()> {
        let Shape { kind, bytes, .. } = self.shape;
        let workload = kind.name().parse().map_err(anyhow::Error::msg)?;
        for (algorithm, least) in Algorithm::of(kind).zip(&mut self.times) {
            if algorithm.applies(&self.shape) {
                let seconds = trial.of(algorithm, time(workload, bytes)).await;
                *least =
                    least.min(seconds.with_context(|| format!("{algorithm:?} on {bytes} bytes"))?);
            }
        }
        Ok(())
    }
}

pub(super) struct Survey {
    /// The smallest first, so that what a lack of time leaves out is the largest.
    pub(super) points: Vec<Point>,
}

impl Survey {
    /// Leaves out the sizes at which a rank's largest buffer would be longer than `room`.
    pub(super) fn new(args: &Args, team: &Team, room: usize) -> Self {
        let mut sizes = args.bytes.clone();
        sizes.sort_unstable();
        sizes.dedup();
        let mut points = Vec::new();
        for kind in names::or_all(&args.ops) {
            let buffer = |bytes: usize| bytes.saturating_mul(blocks(kind, team.size()));
            let sizes = if kind == CallKind::Barrier { &[0] } else { &sizes[..] };
            for &bytes in sizes.iter().filter(|&&bytes| buffer(bytes) <= room) {
                let shape = Shape::new(kind, bytes, team.size(), team.link());
                let times = Algorithm::of(kind).map(|_| f64::INFINITY).collect();
                let is_huge = kind == CallKind::Barrier || buffer(bytes) > room / 8;
                points.push(Point { shape, times, is_huge });
            }
        }
        points.sort_by_key(|point| point.shape.bytes);
        Self { points }
    }

    /// For each collective, its times as comments and then its rules, which `restrict` narrows to
    /// the jobs that they are for.
    pub(super) fn rules(&self, restrict: impl Fn(&mut Rule)) -> String {
        let mut text = String::new();
        for kind in Rule::collectives() {
            let is_measured =
                |point: &&Point| point.shape.kind == kind && point.times[0].is_finite();
            let points: Vec<_> = self.points.iter().filter(is_measured).collect();
            let (Some(first), Some(last)) = (points.first(), points.last()) else { continue };
            let algorithms: Vec<_> = Algorithm::of(kind).collect();
            text += &table(&algorithms, &points);

            let least = if first.shape.bytes <= TINY { 0 } else { first.shape.bytes };
            let most = if last.is_huge { usize::MAX } else { last.shape.bytes };
            let (sizes, times): (Vec<_>, Vec<_>) =
                points.iter().map(|point| (point.shape.bytes, &point.times[..])).unzip();
            for (bytes, choice) in merge::ranges(&sizes, &merge::choose(&times), least..=most) {
                let mut rule = Rule::new(algorithms[choice]);
                rule.bytes = bytes;
                restrict(&mut rule);
                _ = writeln!(text, "{rule}");
            }
        }
        text
    }
}

/// How many blocks the largest buffer of a call has.
fn blocks(kind: CallKind, ranks: usize) -> usize {
    match kind {
        CallKind::Bcast | CallKind::Reduce | CallKind::Allreduce | CallKind::Scan => 1,
        _ => ranks,
    }
}

fn table(algorithms: &[&Algorithm], points: &[&Point]) -> String {
    let names = algorithms.iter().map(|algorithm| algorithm.name);
    let width = |name: &str| name.len().max(10) + 2;
    let mut text = format!("\n# {:<20}", format!("{}, µs", algorithms[0].kind));
    text.extend(names.clone().map(|name| format!("{name:>0$}", width(name))));
    for point in points {
        _ = write!(text, "\n# {:<20}", Size(point.shape.bytes));
        let cells = names.clone().zip(&point.times);
        text.extend(cells.map(|(name, time)| {
            let time = if time.is_finite() { format!("{:.2}", 1e6 * time) } else { "-".into() };
            format!("{time:>0$}", width(name))
        }));
    }
    text + "\n"
}
