//! Reading rules.

use std::ops::RangeInclusive;
use std::str::FromStr;

use allhands_transports::LinkKind;

use super::{Rule, Rules, parse_bytes};
use crate::{Algorithm, CallKind};

const CONDITIONS: [&str; 6] = ["bytes", "ranks", "pow2", "link", "crowded", "uncrowded"];

/// What was expected, and what stood in its place.
type Expected = String;

/// Rules end at a line's end, a comma or a semicolon, and `#` starts a comment. The error is worded
/// to follow "expected".
impl FromStr for Rules {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").to_lowercase();
        let mut rules = Vec::new();
        for (line, number) in text.split(['\n', '\r']).zip(1..) {
            let code = line.split_once('#').map_or(line, |(code, _)| code);
            for text in code.split([',', ';']).map(str::trim).filter(|text| !text.is_empty()) {
                rules.push(rule(text).map_err(|expected| format!("{expected} on line {number}"))?);
            }
        }
        Ok(Self(rules))
    }
}

fn rule(text: &str) -> Result<Rule, Expected> {
    let [left, algorithm] = text.split('=').collect::<Vec<_>>()[..] else {
        return Err(instead("a rule such as `allreduce bytes 1M+ = ring`", text));
    };
    let words: Vec<_> = left.split_whitespace().collect();
    let (collective, conditions) = words.split_first().unwrap_or((&"", &[]));
    let kind = one_of("a collective", Rule::collectives(), CallKind::name, collective)?;
    let what = format!("an algorithm of {kind}");
    let mut rule = Rule::new(one_of(&what, Algorithm::of(kind), |it| it.name, algorithm.trim())?);

    let mut seen = Vec::new();
    for condition in conditions.chunk_by(|_, word| !CONDITIONS.contains(word)) {
        let keyword = one_of("a condition", CONDITIONS.into_iter(), |it| it, condition[0])?;
        let subject = keyword.trim_start_matches("un");
        if seen.contains(&subject) {
            return Err(instead("each condition once", text));
        }
        seen.push(subject);
        restrict(&mut rule, keyword, &condition[1..].join(" "))?;
    }
    Ok(rule)
}

fn restrict(rule: &mut Rule, keyword: &str, value: &str) -> Result<(), Expected> {
    match (keyword, value) {
        ("bytes", _) => {
            rule.bytes = range(value, |size| parse_bytes(size).ok())
                .ok_or_else(|| instead("bytes such as 8, 0-16k or 1M+", value))?;
        }
        ("ranks", _) => {
            rule.ranks = range(value, |count| count.trim().parse().ok())
                .ok_or_else(|| instead("ranks such as 2, 3-8 or 9+", value))?;
        }
        ("link", _) => {
            let link = |name: &str| {
                one_of("a link", LinkKind::ALL.into_iter(), LinkKind::name, name.trim())
            };
            rule.links = value.split('|').map(link).collect::<Result<_, _>>()?;
            rule.links.sort();
        }
        ("pow2", "") => rule.pow2 = true,
        (_, "") => rule.crowded = Some(keyword == "crowded"),
        _ => return Err(instead(&format!("a condition or `=` after `{keyword}`"), value)),
    }
    Ok(())
}

/// Reads `N`, `N-M` or `N+`. Both ends are included.
fn range(text: &str, number: fn(&str) -> Option<usize>) -> Option<RangeInclusive<usize>> {
    let range = match (text.strip_suffix('+'), text.split_once('-')) {
        (Some(least), _) => number(least)?..=usize::MAX,
        (None, Some((least, most))) => number(least)?..=number(most)?,
        (None, None) => number(text)?..=number(text)?,
    };
    (!range.is_empty()).then_some(range)
}

fn one_of<T: Copy>(
    what: &str,
    known: impl Iterator<Item = T>,
    name: fn(T) -> &'static str,
    text: &str,
) -> Result<T, Expected> {
    let known: Vec<_> = known.collect();
    known.iter().copied().find(|&item| name(item) == text).ok_or_else(|| {
        let names: Vec<_> = known.into_iter().map(name).collect();
        instead(&format!("{what} ({})", names.join(", ")), text)
    })
}

fn instead(expected: &str, found: &str) -> Expected {
    let found: String = found.chars().take(80).collect();
    format!("{expected}, not {found:?}")
}
