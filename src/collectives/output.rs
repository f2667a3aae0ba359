//! The bytes that a collective may overwrite.

use std::any::{Any, type_name};

use allhands_algorithms::{CallKind, writable_bytes};
use bytemuck::checked::try_pod_read_unaligned;
use bytemuck::try_zeroed_vec;

use crate::parts::MAX_BYTES;
use crate::{Element, Error, Result};

/// A caller's buffer as bytes. If a peer's bytes could be invalid as `T`, they go to a copy first.
pub(crate) struct Output<'a, T> {
    data: &'a mut [T],
    staged: Vec<u8>,
}

impl<'a, T: Element> Output<'a, T> {
    #[inline(always)]
    pub(crate) fn new(data: &'a mut [T]) -> Self {
        let staged = match writable_bytes(data) {
            Some(_) => Vec::new(),
            None => bytemuck::cast_slice(data).to_vec(),
        };
        Self { data, staged }
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        writable_bytes(self.data).unwrap_or(&mut self.staged)
    }

    /// Moves the copy, if there is one, into the caller's buffer.
    #[inline]
    pub(crate) fn commit(&mut self) -> Result<()> {
        if writable_bytes(self.data).is_some() {
            return Ok(());
        }
        for (element, bytes) in
            self.data.iter_mut().zip(self.staged.chunks_exact(size_of::<T>().max(1)))
        {
            *element = checked(bytes)?;
        }
        Ok(())
    }
}

/// A vector, of a length that peers have announced, as bytes. It is staged as an [`Output`] is.
pub(crate) struct Arrivals<'a, T> {
    data: &'a mut Vec<T>,
    count: usize,
    staged: Vec<u8>,
}

impl<'a, T: Element> Arrivals<'a, T> {
    /// Makes room for `count` elements in `data`, whose memory is kept if it is in use and large enough.
    #[inline(always)]
    pub(crate) fn new(kind: CallKind, count: usize, data: &'a mut Vec<T>) -> Result<Self> {
        let has_room =
            writable_bytes(data).is_some() && count <= data.capacity() && size_of::<T>() > 0;
        let mut arrivals = Self { data, count, staged: Vec::new() };
        match arrivals.data.first() {
            Some(&filler) if has_room => arrivals.data.resize(count, filler),
            _ => arrivals.staged = allocate(kind, count, arrivals.data)?,
        }
        Ok(arrivals)
    }

    #[inline(always)]
    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        writable_bytes(self.data).unwrap_or(&mut self.staged)
    }

    /// Moves the copy, if there is one, into the vector.
    #[inline(always)]
    pub(crate) fn commit(self) -> Result<()> {
        if writable_bytes(self.data).is_none() {
            for at in 0..self.count {
                self.data.push(checked(&self.staged[at * size_of::<T>()..][..size_of::<T>()])?);
            }
        }
        Ok(())
    }
}

/// Gives `data` new memory for `count` elements, and returns the bytes to stage them in if they need any.
fn allocate<T: Element>(kind: CallKind, count: usize, data: &mut Vec<T>) -> Result<Vec<u8>> {
    let refusal = |expected: &str| {
        let name = type_name::<T>();
        Error::invalid(format!("{kind}: {count} x {name} are to arrive: expected {expected}"))
    };
    if (count as u64).saturating_mul(size_of::<T>().max(1) as u64) > MAX_BYTES {
        return Err(refusal(&format!("at most {MAX_BYTES} bytes")));
    }
    let too_large = || refusal("no more than this rank can allocate");
    if writable_bytes(data).is_none() {
        data.clear();
        data.try_reserve_exact(count).map_err(|_| too_large())?;
        return try_zeroed_vec(count * size_of::<T>()).map_err(|()| too_large());
    }
    // Zeroed pages come from the kernel untouched. `T::Bits` is `T`, as it is writable.
    let mut zeros = try_zeroed_vec::<T::Bits>(count).map_err(|()| too_large())?;
    let zeros: &mut dyn Any = &mut zeros;
    *data = std::mem::take(zeros.downcast_mut().expect("a writable type is its own bits"));
    Ok(Vec::new())
}

#[inline]
fn checked<T: Element>(bytes: &[u8]) -> Result<T> {
    try_pod_read_unaligned(bytes).map_err(|_| {
        Error::invalid(format!("a peer sent {bytes:?}: expected a valid {}", type_name::<T>()))
    })
}
