//! A bounded memory of things that are over.

use std::collections::HashMap;
use std::hash::Hash;

use foldhash::fast::RandomState;

pub(super) type Map<K, V> = HashMap<K, V, RandomState>;

/// A map that remembers its last `LIMIT` keys, and at most as many before those. It forgets a whole
/// generation at once, since finding each old key again would cost a cache miss.
pub(super) struct Recent<K, V, const LIMIT: usize> {
    newer: Map<K, V>,
    older: Map<K, V>,
}

impl<K, V, const LIMIT: usize> Default for Recent<K, V, LIMIT> {
    fn default() -> Self {
        Self { newer: Map::default(), older: Map::default() }
    }
}

impl<K: Eq + Hash, V, const LIMIT: usize> Recent<K, V, LIMIT> {
    pub(super) fn get(&self, key: &K) -> Option<&V> {
        self.newer.get(key).or_else(|| self.older.get(key))
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        if self.newer.len() == LIMIT {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.newer.reserve(LIMIT);
        }
        self.newer.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_knows_the_last_keys_and_forgets_old_ones() {
        let mut recent = Recent::<_, _, 4>::default();
        for key in 0..20 {
            recent.insert(key, -key);
            assert!((0.max(key - 3)..=key).all(|known| recent.get(&known) == Some(&-known)));
            assert_eq!(recent.get(&(key - 8)), None);
        }
    }
}
