//! Trees over ranks.

use super::{ahead, behind};

/// One rank's place in a k-nomial tree. With radix 2 that is the spanning tree of a hypercube.
///
/// Counted from the root, a rank's parent is the rank with its lowest non-zero digit cleared, so
/// every subtree is a run of consecutive ranks.
#[derive(Clone, Copy, Debug)]
pub struct Knomial {
    /// The distance from the root.
    place: usize,
    /// The weight of its lowest non-zero digit, which bounds its subtree.
    reach: usize,
    radix: usize,
    root: usize,
    size: usize,
}

impl Knomial {
    /// The place of `rank` among `size` ranks.
    #[inline]
    pub fn new(rank: usize, size: usize, root: usize, radix: usize) -> Self {
        let (place, mut reach) = (behind(rank, root, size), 1);
        while reach < size && place % (reach * radix) == 0 {
            reach *= radix;
        }
        Self { place, reach, radix, root, size }
    }

    /// Its parent, unless it is the root.
    #[inline]
    pub fn parent(self) -> Option<usize> {
        let place = self.place - self.place % (self.reach * self.radix);
        (self.place > 0).then(|| ahead(place, self.root, self.size))
    }

    /// Its children, the nearest and smallest first.
    #[inline]
    pub fn children(self) -> impl Iterator<Item = usize> + Clone {
        let Self { place, reach, radix, root, size } = self;
        std::iter::successors(Some(1), move |weight| Some(weight * radix))
            .take_while(move |&weight| weight < reach)
            .flat_map(move |weight| (1..radix).map(move |digit| place + digit * weight))
            .take_while(move |&child| child < size)
            .map(move |child| ahead(child, root, size))
    }
}
