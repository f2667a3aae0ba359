//! Parsers for options whose values the library names.

use allhands::component::Rule;
use allhands::{CallKind, LinkKind};

pub(crate) fn collective(text: &str) -> Result<CallKind, String> {
    one_of(&Rule::collectives().collect::<Vec<_>>(), CallKind::name, text)
}

pub(crate) fn link(text: &str) -> Result<LinkKind, String> {
    one_of(&LinkKind::ALL, LinkKind::name, text)
}

/// The collectives that an option lists, or all if it lists none.
pub(crate) fn or_all(listed: &[CallKind]) -> Vec<CallKind> {
    Rule::collectives().filter(|kind| listed.is_empty() || listed.contains(kind)).collect()
}

fn one_of<T: Copy>(known: &[T], name: fn(T) -> &'static str, text: &str) -> Result<T, String> {
    known.iter().copied().find(|&item| name(item).eq_ignore_ascii_case(text.trim())).ok_or_else(
        || {
            let names: Vec<_> = known.iter().copied().map(name).collect();
            format!("expected one of {}", names.join(", "))
        },
    )
}
