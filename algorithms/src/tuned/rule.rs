//! Rules, and how they are written.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use allhands_transports::LinkKind;

use super::Size;
use crate::{Algorithm, CallKind};

const ANY: RangeInclusive<usize> = 0..=usize::MAX;

/// Names the algorithm for the calls that meet its conditions. It is written as a collective, any
/// conditions, `=` and the algorithm:
///
/// ```text
/// allreduce bytes 0-16k ranks 2-8 link shm|local uncrowded = recursive_doubling
/// allreduce bytes 1M+ = ring
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rule {
    /// The algorithm, which also says what collective the rule is for.
    pub algorithm: &'static Algorithm,
    /// The [`Shape::bytes`](crate::Shape::bytes) that it is for.
    pub bytes: RangeInclusive<usize>,
    /// The numbers of ranks that it is for.
    pub ranks: RangeInclusive<usize>,
    /// Whether the number of ranks must be a power of two.
    pub pow2: bool,
    /// The kinds of link that it is for, or none for all.
    pub links: Vec<LinkKind>,
    /// Whether ranks must outnumber their cores, or must not.
    pub crowded: Option<bool>,
}

impl Rule {
    /// The rule with no conditions.
    pub fn new(algorithm: &'static Algorithm) -> Self {
        Self { algorithm, bytes: ANY, ranks: ANY, pow2: false, links: Vec::new(), crowded: None }
    }

    /// The collectives that have algorithms, and so can have rules. Other calls are made of these.
    pub fn collectives() -> impl Iterator<Item = CallKind> {
        CallKind::ALL.iter().copied().filter(|&kind| Algorithm::of(kind).next().is_some())
    }

    /// Whether a team meets the conditions that do not depend on the call.
    pub(super) fn fits(&self, ranks: usize, link: LinkKind, crowded: bool) -> bool {
        self.ranks.contains(&ranks)
            && (!self.pow2 || ranks.is_power_of_two())
            && (self.links.is_empty() || self.links.contains(&link))
            && self.crowded.is_none_or(|wanted| wanted == crowded)
    }
}

impl Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.algorithm.kind)?;
        write_range(f, "ranks", &self.ranks, |ranks| ranks)?;
        if self.pow2 {
            f.write_str(" pow2")?;
        }
        for (at, link) in self.links.iter().enumerate() {
            write!(f, "{}{}", if at == 0 { " link " } else { "|" }, link.name())?;
        }
        if let Some(crowded) = self.crowded {
            f.write_str(if crowded { " crowded" } else { " uncrowded" })?;
        }
        write_range(f, "bytes", &self.bytes, Size)?;
        write!(f, " = {}", self.algorithm.name)
    }
}

fn write_range<T: Display>(
    f: &mut fmt::Formatter<'_>,
    keyword: &str,
    range: &RangeInclusive<usize>,
    show: fn(usize) -> T,
) -> fmt::Result {
    match (*range.start(), *range.end()) {
        (0, usize::MAX) => Ok(()),
        (least, usize::MAX) => write!(f, " {keyword} {}+", show(least)),
        (least, most) if least == most => write!(f, " {keyword} {}", show(least)),
        (least, most) => write!(f, " {keyword} {}-{}", show(least), show(most)),
    }
}

/// Rules in the order in which they are tried. Texts that mean the same are shown the same.
#[derive(Clone, Debug, Default)]
pub struct Rules(pub Vec<Rule>);

impl Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Rule::to_string).collect::<Vec<_>>().join(", "))
    }
}
