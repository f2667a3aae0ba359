//! Sizes as people type them.

use std::fmt;

use crate::{Error, Result};

/// Reads a size such as `8`, `64k`, `1M`, `1MiB` or `1 mb`. Every unit is a power of 1024.
///
/// ```
/// # use allhands_algorithms::parse_bytes;
/// assert_eq!(parse_bytes("64k")?, 65536);
/// # Ok::<_, allhands_algorithms::Error>(())
/// ```
///
/// # Errors
/// [`InvalidArgument`](Error::InvalidArgument) if the text is not a size that fits a `usize`.
pub fn parse_bytes(text: &str) -> Result<usize> {
    let lower = text.trim().to_lowercase();
    let unit = lower.trim_start_matches(|c: char| c.is_ascii_digit());
    let count = lower[..lower.len() - unit.len()].parse::<usize>().ok();
    let power = match unit.trim_start() {
        "" | "b" => Some(0),
        "k" | "kb" | "ki" | "kib" => Some(1),
        "m" | "mb" | "mi" | "mib" => Some(2),
        "g" | "gb" | "gi" | "gib" => Some(3),
        "t" | "tb" | "ti" | "tib" => Some(4),
        _ => None,
    };
    let bytes = || count?.checked_mul(1024_usize.checked_pow(power?)?);
    bytes().ok_or_else(|| {
        Error::invalid(format!(
            "{text:?} is not a size: expected a whole number of bytes, such as 8, 64k or 1MiB"
        ))
    })
}

/// Shows a size exactly, in the largest unit that divides it.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = if self.0 == 0 { 0 } else { (self.0.trailing_zeros() as usize / 10).min(4) };
        f.pad(&format!("{}{}", self.0 >> (10 * power), ["", "k", "M", "G", "T"][power]))
    }
}
