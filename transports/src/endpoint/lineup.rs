//! The calls of one order, by sequence number.

use std::collections::VecDeque;

use super::call::CallKey;

/// Most orders have one call at a time, which needs no allocation and no search.
#[derive(Default)]
pub(super) struct Lineup {
    first: Option<(u64, CallKey)>,
    /// In rising order, and empty if there is no first.
    rest: VecDeque<(u64, CallKey)>,
}

impl Lineup {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// The calls with their sequence numbers, the lowest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, CallKey)> {
        self.first.into_iter().chain(self.rest.iter().copied())
    }

    fn search(&self, sequence: u64) -> Result<usize, usize> {
        match self.rest.back() {
            Some(&(last, _)) if last < sequence => Err(self.rest.len()),
            _ => self.rest.binary_search_by_key(&sequence, |&(sequence, _)| sequence),
        }
    }

    #[inline]
    pub(super) fn get(&self, sequence: u64) -> Option<CallKey> {
        match self.first? {
            (first, key) if first == sequence => Some(key),
            _ => self.search(sequence).ok().map(|at| self.rest[at].1),
        }
    }

    /// Adds a call that is not there yet.
    #[inline]
    pub(super) fn insert(&mut self, sequence: u64, key: CallKey) {
        match self.first {
            None => self.first = Some((sequence, key)),
            Some(first) => self.insert_beside(first, (sequence, key)),
        }
    }

    fn insert_beside(&mut self, first: (u64, CallKey), new: (u64, CallKey)) {
        if new.0 < first.0 {
            self.first = Some(new);
            self.rest.push_front(first);
        } else if let Err(at) = self.search(new.0) {
            self.rest.insert(at, new);
        }
    }

    /// Takes out a call that is there.
    #[inline]
    pub(super) fn remove(&mut self, sequence: u64) {
        if self.rest.is_empty() { self.first = None } else { self.remove_from_several(sequence) }
    }

    fn remove_from_several(&mut self, sequence: u64) {
        if self.first.is_some_and(|(first, _)| first == sequence) {
            self.first = self.rest.pop_front();
        } else if let Ok(at) = self.search(sequence) {
            self.rest.remove(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_behaves_as_a_sorted_map(toggles in prop::collection::vec(0..8_u64, 0..64)) {
            let (mut lineup, mut map) = (Lineup::default(), BTreeMap::new());
            for (at, sequence) in toggles.into_iter().enumerate() {
                prop_assert_eq!(lineup.get(sequence), map.get(&sequence).copied());
                if map.remove(&sequence).is_some() {
                    lineup.remove(sequence);
                } else {
                    lineup.insert(sequence, CallKey(at));
                    map.insert(sequence, CallKey(at));
                }
                prop_assert!(lineup.iter().eq(map.clone()));
            }
        }
    }
}
