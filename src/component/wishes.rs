//! The value of `ALLHANDS_COMPONENTS`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// What the user asked for each component that they named.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wishes(BTreeMap<String, Wish>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wish {
    Out,
    In { priority: Option<u32> },
}

impl Wishes {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// A component that is not named may serve unless others are named to.
    pub(super) fn allow(&self, name: &str) -> bool {
        match self.0.get(name) {
            Some(&wish) => wish != Wish::Out,
            None => self.0.values().all(|&wish| wish == Wish::Out),
        }
    }

    pub(super) fn priority(&self, name: &str) -> Option<u32> {
        match self.0.get(name)? {
            Wish::In { priority } => *priority,
            Wish::Out => None,
        }
    }
}

/// Fails with what was expected.
impl FromStr for Wishes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut wishes = BTreeMap::new();
        for item in text.to_lowercase().split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (name, wish) = match (item.strip_prefix('-'), item.split_once('=')) {
                (Some("basic"), _) => return Err("`basic` to stay, as it fills every gap".into()),
                (Some(name), _) => (name, Wish::Out),
                (None, None) => (item, Wish::In { priority: None }),
                (None, Some((name, priority))) => match priority.trim().parse() {
                    Ok(priority) => (name, Wish::In { priority: Some(priority) }),
                    Err(_) => return Err(format!("a priority from 0 to 100 in {item:?}")),
                },
            };
            if wishes.insert(name.trim().to_owned(), wish).is_some() {
                return Err(format!("{:?} only once", name.trim()));
            }
        }
        Ok(Self(wishes))
    }
}

impl fmt::Display for Wishes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |(name, wish): (&String, &Wish)| match wish {
            Wish::Out => format!("-{name}"),
            Wish::In { priority: None } => name.clone(),
            Wish::In { priority: Some(priority) } => format!("{name}={priority}"),
        };
        f.write_str(&self.0.iter().map(spell).collect::<Vec<_>>().join(","))
    }
}
