//! Collectives that only move data. Ranks may describe it by different datatypes, so it goes as bytes.

use std::borrow::Cow;
use std::ffi::{c_int, c_void};

use allhands::component::{Allgather, Alltoall, Barrier, Bcast, Blocks, Call, Gather};
use allhands::{CallKind, Error, Result, Signature};

use super::attribute::seat_of;
use super::buffer::Buffer;
use crate::abi::{Comm, Datatype};

#[inline]
pub(super) unsafe fn barrier(comm: Comm) -> Option<Result<()>> {
    // SAFETY: the program calls as MPI requires.
    let seat = unsafe { seat_of(comm) }?;
    let signature = Signature::new(CallKind::Barrier);
    Some(seat.run(signature, async |ctx| ctx.run(Call::Barrier(Barrier)).await))
}

#[inline]
pub(super) unsafe fn bcast(
    data: *mut c_void,
    count: c_int,
    datatype: Datatype,
    root: c_int,
    comm: Comm,
) -> Option<Result<()>> {
    // SAFETY: the program calls as MPI requires.
    let (seat, data) = unsafe { (seat_of(comm)?, Buffer::new(data, count, datatype)?.packable()?) };
    let root = seat.root(root)?;
    Some(seat.run(signature(CallKind::Bcast, data.bytes).root(root), async |ctx| {
        let is_root = seat.rank == root;
        // SAFETY: MPI's broadcast takes a buffer that it may write, on every rank.
        let mut data = unsafe { data.write(seat, is_root) }?;
        ctx.run(Call::Bcast(Bcast { data: data.bytes(), root })).await?;
        if is_root { Ok(()) } else { data.commit(seat) }
    }))
}

#[inline]
#[allow(clippy::too_many_arguments, reason = "they are MPI's")]
pub(super) unsafe fn gather(
    send: *const c_void,
    send_count: c_int,
    send_type: Datatype,
    recv: *mut c_void,
    recv_count: c_int,
    recv_type: Datatype,
    root: c_int,
    comm: Comm,
) -> Option<Result<()>> {
    // SAFETY: the program calls as MPI requires.
    let seat = unsafe { seat_of(comm) }?;
    let root = seat.root(root)?;
    if seat.rank != root {
        // SAFETY: as above. The receive arguments mean nothing here.
        let mine = unsafe { Buffer::new(send, send_count, send_type) }?;
        mine.times(seat.size)?.packable()?;
        return Some(seat.run(signature(CallKind::Gather, mine.bytes).root(root), async |ctx| {
            let (blocks, mine) = (Blocks::Even(mine.bytes), &mine.read(seat, None)?);
            ctx.run(Call::Gather(Gather { mine, all: &mut [], blocks, root })).await
        }));
    }
    // SAFETY: as above.
    let sides = unsafe {
        Sides::new((send, send_count, send_type), (recv, recv_count, recv_type), seat.size)
    }?;
    let Sides { send, all, block } = &sides;
    Some(seat.run(signature(CallKind::Gather, *block).root(root), async |ctx| {
        let blocks = sides.blocks()?;
        let mine = send.as_ref().map(|send| send.read(seat, Some(all))).transpose()?;
        // SAFETY: this is the root's receive buffer.
        let mut all = unsafe { all.write(seat, mine.is_none()) }?;
        let mine = &mine.unwrap_or_else(|| Cow::Owned(all.bytes()[blocks.of(root)].to_vec()));
        ctx.run(Call::Gather(Gather { mine, all: all.bytes(), blocks, root })).await?;
        all.commit(seat)
    }))
}

#[inline]
pub(super) unsafe fn allgather(
    send: *const c_void,
    send_count: c_int,
    send_type: Datatype,
    recv: *mut c_void,
    recv_count: c_int,
    recv_type: Datatype,
    comm: Comm,
) -> Option<Result<()>> {
    let (send, recv) = ((send, send_count, send_type), (recv, recv_count, recv_type));
    // SAFETY: the program calls as MPI requires.
    let seat = unsafe { seat_of(comm) }?;
    // SAFETY: as above.
    let sides = unsafe { Sides::new(send, recv, seat.size) }?;
    let Sides { send, all, block } = &sides;
    Some(seat.run(signature(CallKind::Allgather, *block), async |ctx| {
        let blocks = sides.blocks()?;
        let mine = send.as_ref().map(|send| send.read(seat, Some(all))).transpose()?;
        // SAFETY: this is the receive buffer.
        let mut all = unsafe { all.write(seat, mine.is_none()) }?;
        ctx.run(Call::Allgather(Allgather { mine: mine.as_deref(), all: all.bytes(), blocks }))
            .await?;
        all.commit(seat)
    }))
}

#[inline]
pub(super) unsafe fn alltoall(
    send: *const c_void,
    send_count: c_int,
    send_type: Datatype,
    recv: *mut c_void,
    recv_count: c_int,
    recv_type: Datatype,
    comm: Comm,
) -> Option<Result<()>> {
    let (send, recv) = ((send, send_count, send_type), (recv, recv_count, recv_type));
    // SAFETY: the program calls as MPI requires.
    let seat = unsafe { seat_of(comm) }?;
    // SAFETY: as above.
    let sides = unsafe { Sides::new(send, recv, seat.size) }?;
    let Sides { send, all, block } = &sides;
    let send = send.map_or(Some(*all), |send| send.times(seat.size))?;
    Some(seat.run(signature(CallKind::Alltoall, *block), async |ctx| {
        let (blocks, outgoing) = (sides.blocks()?, &send.read(seat, Some(all))?);
        // SAFETY: this is the receive buffer.
        let mut all = unsafe { all.write(seat, false) }?;
        let incoming = all.bytes();
        let call =
            Alltoall { outgoing, outgoing_blocks: blocks, incoming, incoming_blocks: blocks };
        ctx.run(Call::Alltoall(call)).await?;
        all.commit(seat)
    }))
}

#[inline(always)]
fn signature(kind: CallKind, bytes: usize) -> Signature {
    Signature::new(kind).of::<u8>().count(bytes)
}

/// The buffers of a rank that receives a block from every rank.
struct Sides {
    /// The first block to send, unless the call is in place.
    send: Option<Buffer>,
    all: Buffer,
    /// The bytes in each block of `all`.
    block: usize,
}

impl Sides {
    /// # Safety
    /// As for [`Buffer::new`]. With `MPI_IN_PLACE`, the send count and datatype may be anything.
    #[inline(always)]
    unsafe fn new(
        (send, send_count, send_type): (*const c_void, c_int, Datatype),
        (recv, recv_count, recv_type): (*mut c_void, c_int, Datatype),
        ranks: usize,
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let first = Buffer::new(recv, recv_count, recv_type)?;
            let send = Buffer::unless_in_place(send, send_count, send_type)?;
            Some(Self { send, all: first.times(ranks)?.packable()?, block: first.bytes })
        }
    }

    /// How `all` is divided, if the two sides agree on that.
    #[inline(always)]
    fn blocks(&self) -> Result<Blocks<'static>> {
        match self.send {
            Some(send) if send.bytes != self.block => Err(Error::invalid(format!(
                "a block to send has {} bytes: expected {}, as in a block to receive",
                send.bytes, self.block
            ))),
            _ => Ok(Blocks::Even(self.block)),
        }
    }
}
