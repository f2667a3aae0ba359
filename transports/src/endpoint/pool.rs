//! The entries of calls. They are reused in place, which costs far less than building one.

use std::ops::{Index, IndexMut};

use super::call::{Call, CallKey, Role};
use super::order::OrderKey;
use crate::CallId;

#[derive(Default)]
pub(super) struct Calls {
    entries: Vec<Call>,
    free: Vec<CallKey>,
}

impl Calls {
    #[inline]
    pub(super) fn add(&mut self, id: CallId, order: OrderKey, role: Role) -> CallKey {
        let key = self.free.pop().unwrap_or_else(|| self.grow());
        let call = &mut self.entries[key.0];
        (call.id, call.order, call.role, call.in_use) = (id, order, role, true);
        key
    }

    #[cold]
    fn grow(&mut self) -> CallKey {
        self.entries.push(Call::default());
        CallKey(self.entries.len() - 1)
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, key: CallKey) {
        self.entries[key.0].clear();
        self.free.push(key);
    }

    pub(super) fn get(&self, at: usize) -> Option<&Call> {
        self.entries.get(at).filter(|call| call.in_use)
    }

    pub(super) fn contains(&self, at: usize) -> bool {
        self.get(at).is_some()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &Call)> {
        self.entries.iter().enumerate().filter(|(_, call)| call.in_use)
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One more than the highest key that may be in use.
    pub(super) fn capacity(&self) -> usize {
        self.entries.len()
    }

    /// Frees the entries beyond the last one in use.
    pub(super) fn shrink_to_fit(&mut self) {
        let end = self.entries.iter().rposition(|call| call.in_use).map_or(0, |last| last + 1);
        self.entries.truncate(end);
        self.entries.shrink_to_fit();
        self.free.retain(|key| key.0 < end);
        self.free.shrink_to_fit();
        // The lowest are used first from now on, so that the next attempt gets further.
        self.free.sort_unstable_by_key(|key| std::cmp::Reverse(key.0));
    }
}

impl Index<usize> for Calls {
    type Output = Call;

    #[inline]
    fn index(&self, at: usize) -> &Call {
        &self.entries[at]
    }
}

impl IndexMut<usize> for Calls {
    #[inline]
    fn index_mut(&mut self, at: usize) -> &mut Call {
        &mut self.entries[at]
    }
}
