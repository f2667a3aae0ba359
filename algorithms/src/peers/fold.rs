//! Fitting any number of ranks onto a hypercube.

/// The largest hypercube within a number of ranks. The first ranks pair up, one pair for each rank
/// too many, and the odd one of a pair stands for both. Corners thus keep the ranks' order.
#[derive(Clone, Copy, Debug)]
pub struct Fold {
    /// How many corners the hypercube has.
    pub corners: usize,
    pairs: usize,
}

/// A rank's part in a [`Fold`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It sits out, and `proxy` stands for it.
    Extra {
        /// The next rank.
        proxy: usize,
    },
    /// It is a corner of the hypercube.
    Corner {
        /// Which one.
        corner: usize,
        /// The rank before it, if it stands for that one too.
        extra: Option<usize>,
    },
}

impl Fold {
    /// The fold of `size` ranks.
    #[inline]
    pub fn new(size: usize) -> Self {
        let corners = 1 << size.ilog2();
        Self { corners, pairs: size - corners }
    }

    /// The part that `rank` plays.
    #[inline]
    pub fn role(self, rank: usize) -> Role {
        if !self.is_paired(rank) {
            Role::Corner { corner: rank - self.pairs, extra: None }
        } else if rank % 2 == 1 {
            Role::Corner { corner: rank / 2, extra: Some(rank - 1) }
        } else {
            Role::Extra { proxy: rank + 1 }
        }
    }

    /// Whether `rank` is an extra rank or a proxy.
    #[inline]
    pub fn is_paired(self, rank: usize) -> bool {
        rank < 2 * self.pairs
    }

    /// The rank at `corner`.
    #[inline]
    pub fn rank(self, corner: usize) -> usize {
        if corner < self.pairs { 2 * corner + 1 } else { corner + self.pairs }
    }
}
