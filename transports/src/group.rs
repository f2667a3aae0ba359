//! An ordered set of ranks.

use std::sync::Arc;

use crate::Rank;

/// Maps positions `0..len` to ranks of some larger numbering.
#[derive(Clone, Debug)]
pub struct Group {
    len: usize,
    /// `None` when each position is its own rank.
    listed: Option<Arc<[Rank]>>,
}

impl Group {
    /// The ranks `0..len`.
    pub fn all(len: usize) -> Self {
        Self { len, listed: None }
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }

    /// The rank at `position`.
    #[inline]
    pub fn get(&self, position: usize) -> Option<Rank> {
        match &self.listed {
            None => (position < self.len).then_some(position),
            Some(ranks) => ranks.get(position).copied(),
        }
    }

    /// Where `rank` stands, in time linear in the group's size.
    pub fn position(&self, rank: Rank) -> Option<usize> {
        match &self.listed {
            None => (rank < self.len).then_some(rank),
            Some(ranks) => ranks.iter().position(|&member| member == rank),
        }
    }

    /// The ranks in order.
    pub fn iter(&self) -> impl Iterator<Item = Rank> + '_ {
        (0..self.len).filter_map(|position| self.get(position))
    }
}

impl FromIterator<Rank> for Group {
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Self {
        let ranks: Arc<[Rank]> = ranks.into_iter().collect();
        Self { len: ranks.len(), listed: Some(ranks) }
    }
}
