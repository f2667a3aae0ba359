//! The program's buffers as bytes: the memory itself if it is dense, and else a packed copy.

use std::borrow::Cow;
use std::ffi::{c_int, c_void};
use std::slice;

use allhands::Result;

use super::datatype::Layout;
use super::seat::Seat;
use crate::abi::{Datatype, MPI, call};

/// A buffer, a count and a datatype, with at least one byte of data.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    address: *mut c_void,
    count: usize,
    datatype: Datatype,
    is_dense: bool,
    pub(super) bytes: usize,
}

impl Buffer {
    /// `None` if the arguments are invalid, or there is no data.
    ///
    /// # Safety
    /// While the result is used, `datatype` is null or live and the memory is the current call's.
    /// That goes for the blocks of [`times`](Self::times) too.
    #[inline(always)]
    pub(super) unsafe fn new(
        address: *const c_void,
        count: c_int,
        datatype: Datatype,
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        let Layout { size, is_dense } = unsafe { Layout::of(datatype) }?;
        let count = usize::try_from(count).ok()?;
        let bytes = count.checked_mul(size)?;
        // Null is `MPI_BOTTOM`, from which only a derived datatype reaches anything.
        let is_valid = address != MPI.in_place && !(is_dense && address.is_null());
        let buffer = Self { address: address.cast_mut(), count, datatype, is_dense, bytes };
        (is_valid && bytes > 0).then_some(buffer)
    }

    /// As [`new`](Self::new), but `Some(None)` for `MPI_IN_PLACE`, whatever the other arguments.
    #[inline(always)]
    pub(super) unsafe fn unless_in_place(
        address: *const c_void,
        count: c_int,
        datatype: Datatype,
    ) -> Option<Option<Self>> {
        if address == MPI.in_place {
            return Some(None);
        }
        // SAFETY: the caller's promise.
        unsafe { Self::new(address, count, datatype) }.map(Some)
    }

    /// The buffer of `blocks` blocks that starts with this one.
    #[inline(always)]
    pub(super) fn times(self, blocks: usize) -> Option<Self> {
        Some(Self { bytes: self.bytes.checked_mul(blocks)?, count: self.count * blocks, ..self })
    }

    /// This buffer, if `MPI_Pack` can count its bytes. Another rank may need to pack as many.
    #[inline(always)]
    pub(super) fn packable(self) -> Option<Self> {
        c_int::try_from(self.bytes).is_ok().then_some(self)
    }

    /// The data, in memory that writing to `output` leaves alone.
    #[inline(always)]
    pub(super) fn read(&self, seat: &Seat, output: Option<&Self>) -> Result<Cow<'_, [u8]>> {
        if !self.is_dense {
            return self.pack(seat).map(Cow::Owned);
        }
        // SAFETY: the memory is this call's, and is copied before it can be written.
        let bytes = unsafe { slice::from_raw_parts(self.address.cast(), self.bytes) };
        let is_overwritten = output.is_some_and(|output| output.is_dense && self.overlaps(output));
        Ok(if is_overwritten { Cow::Owned(bytes.to_vec()) } else { Cow::Borrowed(bytes) })
    }

    /// The buffer for writing, with its present data if that `is_input`.
    ///
    /// # Safety
    /// The program lets the call write here, and any [`read`](Self::read) in use named this buffer.
    #[inline(always)]
    pub(super) unsafe fn write(&self, seat: &Seat, is_input: bool) -> Result<Output<'_>> {
        let packed = match (self.is_dense, is_input) {
            (true, _) => Vec::new(),
            (false, true) => self.pack(seat)?,
            (false, false) => vec![0; self.bytes],
        };
        Ok(Output { buffer: self, packed })
    }

    #[inline(always)]
    fn overlaps(&self, other: &Self) -> bool {
        let (own, others) = (self.address.addr(), other.address.addr());
        own < others + other.bytes && others < own + self.bytes
    }

    #[cold]
    fn pack(&self, seat: &Seat) -> Result<Vec<u8>> {
        let mut packed = vec![0; self.bytes];
        let (to, size) = (packed.as_mut_ptr(), packed.len() as c_int);
        // SAFETY: the memory is this call's, and `packed` has `size` bytes.
        self.describe(|from, count, datatype| unsafe {
            call!(PMPI_Pack(from, count, datatype, to, size, &mut 0, seat.private()))
        })?;
        Ok(packed)
    }

    #[cold]
    fn unpack(&self, seat: &Seat, packed: &[u8]) -> Result<()> {
        let (from, size) = (packed.as_ptr(), packed.len() as c_int);
        // SAFETY: the call may write the memory, and `packed` has `size` bytes.
        self.describe(|to, count, datatype| unsafe {
            call!(PMPI_Unpack(from, size, &mut 0, to, count, datatype, seat.private()))
        })
    }

    /// Gives `user` the buffer's arguments. MPICH will not pack from `MPI_BOTTOM`, so that becomes
    /// another address, with a datatype that steps back from there.
    fn describe(
        &self,
        user: impl FnOnce(*mut c_void, c_int, Datatype) -> Result<()>,
    ) -> Result<()> {
        const BASE: isize = 4096;
        let count = self.count as c_int;
        if !self.address.is_null() {
            return user(self.address, count, self.datatype);
        }
        let mut rebased = Datatype::default();
        // SAFETY: the datatype is live, and the new one is this function's own.
        unsafe {
            call!(PMPI_Type_create_hindexed_block(1, count, &-BASE, self.datatype, &mut rebased))?;
            let outcome = call!(PMPI_Type_commit(&mut rebased))
                .and_then(|()| user(self.address.wrapping_byte_offset(BASE), 1, rebased));
            outcome.and(call!(PMPI_Type_free(&mut rebased)))
        }
    }
}

/// A buffer that is being written.
pub(super) struct Output<'a> {
    buffer: &'a Buffer,
    packed: Vec<u8>,
}

impl Output<'_> {
    #[inline(always)]
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        if !self.buffer.is_dense {
            return &mut self.packed;
        }
        // SAFETY: the promise made to `Buffer::write`.
        unsafe { slice::from_raw_parts_mut(self.buffer.address.cast(), self.buffer.bytes) }
    }

    /// Moves the packed copy, if there is one, into the program's memory.
    #[inline(always)]
    pub(super) fn commit(self, seat: &Seat) -> Result<()> {
        if self.buffer.is_dense { Ok(()) } else { self.buffer.unpack(seat, &self.packed) }
    }
}
