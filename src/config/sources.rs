//! Where a setting's text comes from: a method, else a variable, else the default.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::table::{ROWS, Row};
use super::value::Value;
use super::{Config, Origin};
use crate::{Error, Result};

const PREFIX: &str = "ALLHANDS_";
/// Variables that begin so belong to test programs and to `allhands-mpi`.
const RESERVED: [&str; 2] = ["ALLHANDS_TEST_", "ALLHANDS_MPI_"];

/// A [`Config`] and the environment behind it.
pub(super) struct Sources<'a> {
    pub(super) config: &'a Config,
    variables: BTreeMap<String, Vec<u8>>,
}

impl<'a> Sources<'a> {
    pub(super) fn new(
        config: &'a Config,
        environment: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        let variables = environment
            .into_iter()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.into_encoded_bytes()))
            .filter(|(name, _)| name.to_uppercase().starts_with(PREFIX))
            .collect();
        Self { config, variables }
    }

    /// The setting's text, which is empty if it is unset and has no default.
    pub(super) fn text(&self, row: &Row) -> (&[u8], Origin) {
        let given = [
            (self.config.given.get(row.method), Origin::Method),
            (self.variables.get(row.variable), Origin::Variable),
        ];
        given
            .into_iter()
            .filter_map(|(text, origin)| Some((text?.trim_ascii(), origin)))
            .find(|(text, _)| !text.is_empty())
            .unwrap_or((row.default.unwrap_or_default().as_bytes(), Origin::Default))
    }

    pub(super) fn parse<T: Value>(&self, row: &Row) -> Result<T> {
        let (text, origin) = self.text(row);
        T::parse(text).map_err(|expected| {
            let text = String::from_utf8_lossy(text);
            Error::invalid(match origin {
                Origin::Method => {
                    format!("Config::{} is {text:?}: expected {expected}", row.method)
                }
                _ => format!("{} is {text:?}: expected {expected}", row.variable),
            })
        })
    }

    /// A complaint about each variable that looks like a setting but is none.
    pub(super) fn misspellings(&self) -> impl Iterator<Item = String> {
        let is_reserved = |name: &str| RESERVED.iter().any(|prefix| name.starts_with(prefix));
        self.variables.keys().filter(move |name| !is_reserved(name)).filter_map(|name| {
            let upper = name.to_uppercase();
            let known = ROWS.iter().map(|row| row.variable);
            let nearest = known.min_by_key(|known| strsim::damerau_levenshtein(known, &upper))?;
            (nearest != name)
                .then(|| format!("{name} is not a setting and is ignored; did you mean {nearest}?"))
        })
    }
}
