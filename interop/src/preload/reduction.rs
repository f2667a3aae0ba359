//! Reductions. MPI has all ranks give the same count, datatype and operator.

use std::ffi::{c_int, c_void};

use allhands::component::{Allreduce, Blocks, Call, Reduce, ReduceScatter};
use allhands::primitives::{Context, Reducer, peers};
use allhands::{CallKind, Result};

use super::attribute::seat_of;
use super::buffer::Buffer;
use super::operator::Kernel;
use crate::abi::{Comm, Datatype, Op};

/// Up to this many ranks, the best tree for a reduce is flat.
const FLAT_RANKS: usize = 4;
/// How much of a send buffer is copied at a time, where it must be. It holds whole elements.
const SEGMENT: usize = 1 << 20;

#[inline]
pub(super) unsafe fn allreduce(
    send: *const c_void,
    recv: *mut c_void,
    count: c_int,
    datatype: Datatype,
    op: Op,
    comm: Comm,
) -> Option<Result<()>> {
    let Kernel { signature, reducer } = Kernel::find(CallKind::Allreduce, datatype, op)?;
    // SAFETY: the program calls as MPI requires.
    let (seat, recv, send) = unsafe {
        (
            seat_of(comm)?,
            Buffer::new(recv, count, datatype)?,
            Buffer::unless_in_place(send, count, datatype)?,
        )
    };
    Some(seat.run(signature.count(count as usize), async |ctx| {
        let input = send.as_ref().map(|send| send.read(seat, Some(&recv))).transpose()?;
        // SAFETY: this is the receive buffer.
        let mut output = unsafe { recv.write(seat, input.is_none()) }?;
        if let Some(input) = &input {
            ctx.copy(input, output.bytes()).await?;
        }
        ctx.run(Call::Allreduce(Allreduce { data: output.bytes(), reducer })).await?;
        output.commit(seat)
    }))
}

#[inline]
pub(super) unsafe fn reduce_scatter_block(
    send: *const c_void,
    recv: *mut c_void,
    count: c_int,
    datatype: Datatype,
    op: Op,
    comm: Comm,
) -> Option<Result<()>> {
    let Kernel { signature, reducer } = Kernel::find(CallKind::ReduceScatter, datatype, op)?;
    // SAFETY: the program calls as MPI requires.
    let (seat, recv, send) = unsafe {
        (
            seat_of(comm)?,
            Buffer::new(recv, count, datatype)?,
            Buffer::unless_in_place(send, count, datatype)?,
        )
    };
    let send = send.unwrap_or(recv).times(seat.size)?;
    Some(seat.run(signature.count(count as usize), async |ctx| {
        let (all, blocks) = (&send.read(seat, Some(&recv))?, Blocks::Even(recv.bytes));
        // SAFETY: this is the receive buffer.
        let mut output = unsafe { recv.write(seat, false) }?;
        let mine = output.bytes();
        ctx.run(Call::ReduceScatter(ReduceScatter { all, mine, blocks, reducer })).await?;
        output.commit(seat)
    }))
}

#[inline]
pub(super) unsafe fn reduce(
    send: *const c_void,
    recv: *mut c_void,
    count: c_int,
    datatype: Datatype,
    op: Op,
    root: c_int,
    comm: Comm,
) -> Option<Result<()>> {
    let Kernel { signature, reducer } = Kernel::find(CallKind::Reduce, datatype, op)?;
    // SAFETY: the program calls as MPI requires.
    let seat = unsafe { seat_of(comm) }?;
    let root = seat.root(root)?;
    let signature = signature.count(count as usize).root(root);
    if seat.rank != root {
        // SAFETY: as above. The receive buffer means nothing here.
        let send = unsafe { Buffer::new(send, count, datatype) }?;
        return Some(seat.run(signature, async |ctx| {
            contribute(ctx, &send.read(seat, None)?, reducer, root).await
        }));
    }
    // SAFETY: as above.
    let (recv, send) = unsafe {
        (Buffer::new(recv, count, datatype)?, Buffer::unless_in_place(send, count, datatype)?)
    };
    Some(seat.run(signature, async |ctx| {
        let input = send.as_ref().map(|send| send.read(seat, Some(&recv))).transpose()?;
        // SAFETY: this is the root's receive buffer.
        let mut output = unsafe { recv.write(seat, input.is_none()) }?;
        collect(ctx, input.as_deref(), output.bytes(), reducer).await?;
        output.commit(seat)
    }))
}

/// A reduce off its root. [`Reduce`] wants memory that it could write, which a send buffer is not.
#[inline]
async fn contribute(
    ctx: Context<'_>,
    input: &[u8],
    reducer: &dyn Reducer,
    root: usize,
) -> Result<()> {
    if ctx.size() <= FLAT_RANKS {
        return ctx.send(root, input).await;
    }
    let mut data = Vec::new();
    for segment in input.chunks(SEGMENT) {
        segment.clone_into(&mut data);
        ctx.run(Call::Reduce(Reduce { data: &mut data, reducer, root })).await?;
    }
    Ok(())
}

/// A reduce at its root, whose own part is `input` or else is in `output`.
#[inline]
async fn collect(
    ctx: Context<'_>,
    mut input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let root = ctx.rank();
    if ctx.size() <= FLAT_RANKS {
        for peer in peers::outward(root, ctx.size()) {
            match input.take() {
                Some(input) => ctx.recv_combine(peer, input, output, reducer).await?,
                None => ctx.recv_reduce(peer, output, reducer, ctx.operand_of(peer)).await?,
            }
        }
        return Ok(());
    }
    for (index, data) in output.chunks_mut(SEGMENT).enumerate() {
        if let Some(input) = input {
            data.copy_from_slice(&input[index * SEGMENT..][..data.len()]);
        }
        ctx.run(Call::Reduce(Reduce { data, reducer, root })).await?;
    }
    Ok(())
}
