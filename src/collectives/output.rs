//! The bytes that a collective may overwrite.

use allhands_algorithms::writable_bytes;
use bytemuck::checked::try_pod_read_unaligned;

use crate::{Element, Error, Result};

/// A caller's buffer as bytes. If a peer's bytes could be invalid as `T`, they go to a copy first.
pub(super) struct Output<'a, T> {
    data: &'a mut [T],
    staged: Vec<u8>,
}

impl<'a, T: Element> Output<'a, T> {
    #[inline]
    pub(super) fn new(data: &'a mut [T]) -> Self {
        let staged = match writable_bytes(data) {
            Some(_) => Vec::new(),
            None => bytemuck::cast_slice(data).to_vec(),
        };
        Self { data, staged }
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        writable_bytes(self.data).unwrap_or(&mut self.staged)
    }

    /// Moves the copy, if there is one, into the caller's buffer.
    #[inline]
    pub(super) fn commit(self) -> Result<()> {
        for (element, bytes) in
            self.data.iter_mut().zip(self.staged.chunks_exact(size_of::<T>().max(1)))
        {
            *element = try_pod_read_unaligned(bytes).map_err(|_| {
                Error::invalid(format!(
                    "a peer sent {bytes:?}: expected a valid {}",
                    std::any::type_name::<T>()
                ))
            })?;
        }
        Ok(())
    }
}
