//! How the parts of a buffer of uneven parts lie in it.

use allhands_algorithms::{CallKind, Context};

use super::check_length;
use crate::parts::Offsets;
use crate::{Error, Result};

/// The offsets of parts with these `counts`. They stop at `usize::MAX` rather than overflow.
#[inline]
pub(super) fn offsets_of(counts: impl IntoIterator<Item = usize>) -> Offsets {
    let mut offsets = Offsets::new();
    let mut end = 0_usize;
    offsets.push(end);
    for count in counts {
        end = end.saturating_add(count);
        offsets.push(end);
    }
    offsets
}

/// The `offsets` of elements of a buffer, as those of its bytes.
#[inline]
pub(super) fn in_bytes<T>(offsets: &[usize]) -> Offsets {
    let mut bytes = Offsets::from_slice(offsets);
    bytes.iter_mut().for_each(|offset| *offset *= size_of::<T>());
    bytes
}

/// Checks that `counts` divides the argument `name` among the ranks, and returns the offsets.
#[inline]
pub(super) fn divide<T>(
    ctx: Context<'_>,
    kind: CallKind,
    (name, data): (&str, &[T]),
    counts: &[usize],
) -> Result<Offsets> {
    check_length(kind, "counts", counts.len(), ctx.size(), "one for each rank")?;
    let total: u128 = counts.iter().map(|&count| count as u128).sum();
    if total != data.len() as u128 {
        return Err(Error::invalid(format!(
            "{kind}: `{name}` has {} elements: expected {total}, the sum of `counts`",
            data.len()
        )));
    }
    Ok(offsets_of(counts.iter().copied()))
}
