//! OpenSHMEM's collectives on active sets, as a translation onto a [`Communicator`].
//!
//! A *PE* is a rank of the communicator that a [`Team`] is made from. Buffers are ordinary slices,
//! and there is no `pSync` or `pWrk`.
//!
//! | OpenSHMEM | Here |
//! |---|---|
//! | `PE_start`, `logPE_stride`, `PE_size` | [`ActiveSet`], given once to [`Team::new`] |
//! | `shmem_barrier` | [`Team::barrier`] |
//! | `shmem_broadcast32`, `shmem_broadcast64` | [`Team::broadcast`], [`Team::broadcastv`] |
//! | `shmem_fcollect32`, `shmem_fcollect64` | [`Team::fcollect`] |
//! | `shmem_collect32`, `shmem_collect64` | [`Team::collect`] |
//! | `shmem_TYPE_OP_to_all` | [`Team::to_all`], [`Team::to_all_in_place`] |
//!
//! ```
//! use allhands::op::Sum;
//! use allhands::openshmem::{ActiveSet, Team};
//!
//! # #[tokio::main] async fn main() { allhands::testing::run(5, |world| async move {
//! let even = ActiveSet { start: 0, log_stride: 1, size: 3 };
//! if even.contains(world.rank()) {
//!     let team = Team::new(&world, even).await?;
//!     let mut total = [0];
//!     team.to_all(&mut total, &[world.rank()], Sum).await?;
//!     assert_eq!(total, [0 + 2 + 4]);
//! }
//! # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
//! ```
//!
//! Code that is not async hands each call to [`block_on`](crate::blocking::Communicator::block_on):
//!
//! ```
//! use allhands::openshmem::{ActiveSet, Team};
//!
//! let world = allhands::blocking::init()?;
//! let all = ActiveSet { start: 0, log_stride: 0, size: world.size() };
//! let team = world.block_on(Team::new(world.as_async(), all))?;
//! world.block_on(team.barrier())?;
//! # Ok::<_, allhands::Error>(())
//! ```

use allhands_algorithms::{CallKind, Context, Signature};
use futures::{TryFutureExt, future};

use crate::collectives::{
    allgather, allgather_into_front, allgather_signature, allreduce, bcast, bcast_signature,
    check_length, check_room, reduction_signature,
};
use crate::op::Op;
use crate::{Collective, Communicator, Element, Error, Result};

/// The root of a broadcast copies its source this many bytes at a time.
const STRIPE: usize = 1 << 20;

/// The PEs `start`, `start + 2^log_stride` and so on, `size` in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ActiveSet {
    /// The lowest PE.
    pub start: usize,
    /// The base-2 logarithm of the distance between PEs.
    pub log_stride: u32,
    /// How many PEs there are.
    pub size: usize,
}

impl ActiveSet {
    /// Whether `pe` is in the set.
    pub fn contains(self, pe: usize) -> bool {
        self.position(pe).is_some()
    }

    fn position(self, pe: usize) -> Option<usize> {
        let position = pe.checked_sub(self.start)?.unbounded_shr(self.log_stride);
        (position < self.size && self.pe(position) == Some(pe)).then_some(position)
    }

    /// The PE at `position`, unless it is beyond any number.
    fn pe(self, position: usize) -> Option<usize> {
        let stride = 2_usize.saturating_pow(self.log_stride);
        position.checked_mul(stride)?.checked_add(self.start)
    }

    /// The set's PEs, if a world of `world_size` has them all.
    fn members(self, world_size: usize) -> Result<Vec<usize>> {
        let pes = (0..self.size).map(|position| self.pe(position).filter(|&pe| pe < world_size));
        pes.collect::<Option<Vec<_>>>().filter(|pes| !pes.is_empty()).ok_or_else(|| {
            let last = world_size - 1;
            Error::invalid(format!(
                "{self:?} is out of range: expected some of the PEs 0 to {last}"
            ))
        })
    }
}

/// The PEs of an active set, and one order of calls among them.
///
/// Each call is a [`Collective`], and [fails](Collective#errors) and
/// [is cancelled](Collective#cancel-safety) as any does. Errors number the PEs by their position in
/// the set. A call of a fixed length of zero returns without waiting for the other PEs.
#[derive(Clone, Debug)]
pub struct Team {
    members: Communicator,
    set: ActiveSet,
}

impl Team {
    /// Makes the team of `set`. Only its members call this, as with
    /// [`subgroup`](Communicator::subgroup).
    ///
    /// # Errors
    /// `set` is empty, reaches beyond `world`, or lacks this PE.
    pub fn new(world: &Communicator, set: ActiveSet) -> Collective<'static, Self> {
        match set.members(world.size()) {
            Ok(pes) => {
                Collective::new(world.subgroup(&pes).map_ok(move |members| Self { members, set }))
            }
            Err(error) => Collective::new(future::err(error)),
        }
    }

    /// The team's PEs.
    pub fn active_set(&self) -> ActiveSet {
        self.set
    }

    /// Finishes once every PE of the team has called it.
    pub fn barrier(&self) -> Collective<'static> {
        self.members.barrier()
    }

    /// Overwrites the other PEs' `target` with the equally long `source` of the PE `root`, which is
    /// numbered as in the world. The root's `target` and the others' `source` are not used.
    ///
    /// # Errors
    /// `root` is not in the team.
    pub fn broadcast<'a, T: Element>(
        &self,
        target: &'a mut [T],
        source: &'a [T],
        root: usize,
    ) -> Collective<'a> {
        let (position, root) = self.root(root);
        let data = if position == self.members.rank() { source } else { &*target };
        let call = self.members.begin(bcast_signature(data, position));
        Collective::new(call.run(async move |ctx| broadcast(ctx, target, source, root?).await))
    }

    /// As [`broadcast`](Self::broadcast), but only the root knows the length, which is returned. The
    /// rest of `target` stays as it is.
    ///
    /// # Errors
    /// `root` is not in the team, or `target` is too short.
    pub fn broadcastv<'a, T: Element>(
        &self,
        target: &'a mut [T],
        source: &'a [T],
        root: usize,
    ) -> Collective<'a, usize> {
        let (kind, (position, root)) = (CallKind::Bcastv, self.root(root));
        let call = self.members.begin(Signature::new(kind).of::<T>().root(position));
        Collective::new(call.run(async move |ctx| {
            let (root, mut count) = (root?, [source.len()]);
            bcast(ctx, &mut count, root).await?;
            let room = if ctx.rank() == root { 0 } else { count[0] };
            broadcast(ctx, check_room(kind, target, room)?, source, root).await.map(|()| count[0])
        }))
    }

    /// Fills `target` with every PE's `source`, all equally long, in the order of the PEs.
    ///
    /// # Errors
    /// `target` is not as long as the sources together.
    pub fn fcollect<'a, T: Element>(&self, target: &'a mut [T], source: &'a [T]) -> Collective<'a> {
        Collective::new(self.members.begin(allgather_signature(source)).run(async move |ctx| {
            let (total, reason) = (source.len().saturating_mul(ctx.size()), "all PEs' `source`");
            check_length(CallKind::Allgather, "target", target.len(), total, reason)?;
            if source.is_empty() { Ok(()) } else { allgather(ctx, source, target).await }
        }))
    }

    /// As [`fcollect`](Self::fcollect), but the sources may be of any lengths, and their total is
    /// returned. The rest of `target` stays as it is.
    ///
    /// # Errors
    /// `target` is too short.
    pub fn collect<'a, T: Element>(
        &self,
        target: &'a mut [T],
        source: &'a [T],
    ) -> Collective<'a, usize> {
        let call = self.members.begin(Signature::new(CallKind::Allgatherv).of::<T>());
        Collective::new(call.run(async move |ctx| allgather_into_front(ctx, source, target).await))
    }

    /// Fills `target` with the reduction of every PE's `source`, element by element.
    ///
    /// # Errors
    /// The lengths differ.
    pub fn to_all<'a, T: Element, O: Op<T> + 'a>(
        &self,
        target: &'a mut [T],
        source: &'a [T],
        op: O,
    ) -> Collective<'a> {
        let kind = CallKind::Allreduce;
        let call = self.members.begin(reduction_signature(kind, source, &op));
        Collective::new(call.run(async move |ctx| {
            check_length(kind, "target", target.len(), source.len(), "as many as `source`")?;
            target.copy_from_slice(source);
            to_all(ctx, target, &op).await
        }))
    }

    /// As [`to_all`](Self::to_all), which it matches on other PEs, with `data` as source and target.
    pub fn to_all_in_place<'a, T: Element, O: Op<T> + 'a>(
        &self,
        data: &'a mut [T],
        op: O,
    ) -> Collective<'a> {
        let call = self.members.begin(reduction_signature(CallKind::Allreduce, data, &op));
        Collective::new(call.run(async move |ctx| to_all(ctx, data, &op).await))
    }

    /// The position of the PE `root`: for a signature, which even a bad call needs, and checked.
    fn root(&self, root: usize) -> (usize, Result<usize>) {
        let (set, position) = (self.set, self.set.position(root));
        let outsider = || {
            Error::invalid(format!(
                "broadcast: root {root} is out of range: expected a PE of {set:?}"
            ))
        };
        (position.unwrap_or(usize::MAX), position.ok_or_else(outsider))
    }
}

/// A `bcast` needs a buffer that it may write to even at its root, so that goes through a copy.
async fn broadcast<T: Element>(
    ctx: Context<'_>,
    target: &mut [T],
    source: &[T],
    root: usize,
) -> Result<()> {
    let stripe = STRIPE.checked_div(size_of::<T>()).map_or(usize::MAX, |count| count.max(1));
    if ctx.rank() == root {
        let mut copy = Vec::new();
        for piece in source.chunks(stripe) {
            piece.clone_into(&mut copy);
            bcast(ctx, &mut copy, root).await?;
        }
    } else {
        for piece in target.chunks_mut(stripe) {
            bcast(ctx, piece, root).await?;
        }
    }
    Ok(())
}

async fn to_all<T: Element>(ctx: Context<'_>, data: &mut [T], op: &impl Op<T>) -> Result<()> {
    if data.is_empty() { Ok(()) } else { allreduce(ctx, data, op).await }
}
