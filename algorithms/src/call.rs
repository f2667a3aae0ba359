//! The arguments of each collective, checked and with their types erased.

use allhands_transports::LinkKind;

use crate::{Blocks, CallKind, Context, Reducer, Result};

/// Returns once every rank has called it.
pub struct Barrier;

/// Gives every rank the root's `data`.
pub struct Bcast<'a> {
    /// The input at the root, and the output elsewhere.
    pub data: &'a mut [u8],
    /// The rank that has the data.
    pub root: usize,
}

/// Gives the root the reduction of every rank's `data`.
pub struct Reduce<'a> {
    /// The input, which only the root may overwrite.
    pub data: &'a mut [u8],
    /// The operator.
    pub reducer: &'a dyn Reducer,
    /// The rank that gets the result.
    pub root: usize,
}

/// Gives every rank the same bits: the reduction of every rank's `data`.
pub struct Allreduce<'a> {
    /// The input, and then the output.
    pub data: &'a mut [u8],
    /// The operator.
    pub reducer: &'a dyn Reducer,
}

/// Gives each rank the reduction of its block of every rank's `all`.
pub struct ReduceScatter<'a> {
    /// The input.
    pub all: &'a [u8],
    /// The output, as long as this rank's block.
    pub mine: &'a mut [u8],
    /// How `all` is divided, the same on every rank.
    pub blocks: Blocks<'a>,
    /// The operator.
    pub reducer: &'a dyn Reducer,
}

/// Gives each rank the reduction of the `data` of the ranks up to it.
pub struct Scan<'a> {
    /// The input, and then the output. An exclusive scan leaves rank 0's to its caller.
    pub data: &'a mut [u8],
    /// The operator.
    pub reducer: &'a dyn Reducer,
    /// Whether a rank's own data is part of its result.
    pub inclusive: bool,
}

/// Gives the root every rank's `mine`.
pub struct Gather<'a> {
    /// The input.
    pub mine: &'a [u8],
    /// The output at the root, and empty elsewhere.
    pub all: &'a mut [u8],
    /// How `all` is divided. Only the root's offsets are filled in.
    pub blocks: Blocks<'a>,
    /// The rank that gets the blocks.
    pub root: usize,
}

/// Gives each rank its block of the root's `all`.
pub struct Scatter<'a> {
    /// The input at the root, and empty elsewhere.
    pub all: &'a [u8],
    /// The output.
    pub mine: &'a mut [u8],
    /// How `all` is divided. Only the root's offsets are filled in.
    pub blocks: Blocks<'a>,
    /// The rank that has the blocks.
    pub root: usize,
}

/// Gives every rank every rank's block of `all`.
pub struct Allgather<'a> {
    /// This rank's block, or `None` if that is in its place already.
    pub mine: Option<&'a [u8]>,
    /// The output.
    pub all: &'a mut [u8],
    /// How `all` is divided, the same on every rank.
    pub blocks: Blocks<'a>,
}

impl<'a> Allgather<'a> {
    /// The output with this rank's block in its place, and how it is divided.
    #[inline]
    pub async fn placed(self, ctx: Context<'_>) -> Result<(&'a mut [u8], Blocks<'a>)> {
        if let Some(mine) = self.mine {
            ctx.copy(mine, &mut self.all[self.blocks.of(ctx.rank())]).await?;
        }
        Ok((self.all, self.blocks))
    }
}

/// Gives each rank its block of every rank's `outgoing`.
pub struct Alltoall<'a> {
    /// The input.
    pub outgoing: &'a [u8],
    /// How `outgoing` is divided.
    pub outgoing_blocks: Blocks<'a>,
    /// The output.
    pub incoming: &'a mut [u8],
    /// How `incoming` is divided. It is even if and only if `outgoing_blocks` is.
    pub incoming_blocks: Blocks<'a>,
}

/// A collective to carry out. Every method of a communicator comes down to one or a few of these.
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's type says what it is")]
pub enum Call<'a> {
    Barrier(Barrier),
    Bcast(Bcast<'a>),
    Reduce(Reduce<'a>),
    Allreduce(Allreduce<'a>),
    ReduceScatter(ReduceScatter<'a>),
    Scan(Scan<'a>),
    Gather(Gather<'a>),
    Scatter(Scatter<'a>),
    Allgather(Allgather<'a>),
    Alltoall(Alltoall<'a>),
}

/// The facts about a call that all of its ranks share, and so may choose an algorithm by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// Which variant of [`Call`] it is.
    pub kind: CallKind,
    /// The bytes of the buffer or, if that is divided, of the mean block. It is zero where the
    /// ranks do not all know the lengths.
    pub bytes: usize,
    /// How many ranks take part.
    pub ranks: usize,
    /// The slowest kind of link between them.
    pub link: LinkKind,
    /// Whether ranks outnumber the cores that they share.
    pub crowded: bool,
    /// Whether the operator, if there is one, may be applied out of rank order.
    pub commutative: bool,
    /// Whether the blocks, if there are any, are [`Blocks::Even`].
    pub even: bool,
    /// Whether all of the communicator's ranks take part.
    pub whole: bool,
}

impl Shape {
    /// A call of all `ranks`, with cores to spare, a commutative operator and even blocks.
    pub fn new(kind: CallKind, bytes: usize, ranks: usize, link: LinkKind) -> Self {
        Self {
            kind,
            bytes,
            ranks,
            link,
            crowded: false,
            commutative: true,
            even: true,
            whole: true,
        }
    }
}

impl Call<'_> {
    /// The call's shape when it is made in `ctx`.
    #[inline(always)]
    pub fn shape(&self, ctx: Context<'_>) -> Shape {
        let ranks = ctx.size();
        let even = |blocks: Blocks<'_>| {
            if let Blocks::Even(length) = blocks { Some(length) } else { None }
        };
        let mean = |blocks: Blocks<'_>| even(blocks).unwrap_or_else(|| blocks.start(ranks) / ranks);
        let private = |blocks| even(blocks).unwrap_or(0);
        let (kind, bytes, blocks, reducer) = match *self {
            Self::Barrier(_) => (CallKind::Barrier, 0, None, None),
            Self::Bcast(Bcast { ref data, .. }) => (CallKind::Bcast, data.len(), None, None),
            Self::Reduce(Reduce { ref data, reducer, .. }) => {
                (CallKind::Reduce, data.len(), None, Some(reducer))
            }
            Self::Allreduce(Allreduce { ref data, reducer }) => {
                (CallKind::Allreduce, data.len(), None, Some(reducer))
            }
            Self::ReduceScatter(ReduceScatter { blocks, reducer, .. }) => {
                (CallKind::ReduceScatter, mean(blocks), Some(blocks), Some(reducer))
            }
            Self::Scan(Scan { ref data, reducer, .. }) => {
                (CallKind::Scan, data.len(), None, Some(reducer))
            }
            Self::Gather(Gather { blocks, .. }) => {
                (CallKind::Gather, private(blocks), Some(blocks), None)
            }
            Self::Scatter(Scatter { blocks, .. }) => {
                (CallKind::Scatter, private(blocks), Some(blocks), None)
            }
            Self::Allgather(Allgather { blocks, .. }) => {
                (CallKind::Allgather, mean(blocks), Some(blocks), None)
            }
            Self::Alltoall(Alltoall { outgoing_blocks: blocks, .. }) => {
                (CallKind::Alltoall, private(blocks), Some(blocks), None)
            }
        };
        Shape {
            commutative: reducer.is_none_or(Reducer::is_commutative),
            even: blocks.is_none_or(|blocks| matches!(blocks, Blocks::Even(_))),
            ..ctx.shape(kind, bytes)
        }
    }
}
