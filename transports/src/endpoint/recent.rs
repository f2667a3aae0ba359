//! A bounded memory of things that are over.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use foldhash::fast::RandomState;

pub(super) type Map<K, V> = HashMap<K, V, RandomState>;

/// A map that remembers only its last `LIMIT` keys.
pub(super) struct Recent<K, V, const LIMIT: usize> {
    entries: Map<K, V>,
    by_age: VecDeque<K>,
}

impl<K, V, const LIMIT: usize> Default for Recent<K, V, LIMIT> {
    fn default() -> Self {
        Self { entries: Map::default(), by_age: VecDeque::new() }
    }
}

impl<K: Copy + Eq + Hash, V, const LIMIT: usize> Recent<K, V, LIMIT> {
    pub(super) fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key)
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        if self.by_age.len() == LIMIT
            && let Some(oldest) = self.by_age.pop_front()
        {
            self.entries.remove(&oldest);
        }
        if self.entries.insert(key, value).is_none() {
            self.by_age.push_back(key);
        }
    }
}
