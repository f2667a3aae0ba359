//! What set-up asks of an MPI communicator.

use std::ffi::c_int;

use allhands::{Error, Result};

use crate::abi::{Comm, MPI, call};

/// A live intracommunicator.
#[derive(Clone, Copy)]
pub(crate) struct Intracomm {
    pub(crate) handle: Comm,
    pub(crate) rank: usize,
    pub(crate) size: usize,
}

impl Intracomm {
    /// `None` for an intercommunicator.
    ///
    /// # Safety
    /// `handle` stays a live communicator for as long as the result is used.
    pub(crate) unsafe fn new(handle: Comm) -> Result<Option<Self>> {
        let (mut is_inter, mut rank, mut size) = (0, 0, 0);
        // SAFETY: the communicator is live.
        unsafe {
            call!(PMPI_Comm_test_inter(handle, &mut is_inter))?;
            call!(PMPI_Comm_rank(handle, &mut rank))?;
            call!(PMPI_Comm_size(handle, &mut size))?;
        }
        Ok((is_inter == 0).then_some(Self { handle, rank: rank as usize, size: size as usize }))
    }

    /// Collectively, returns every rank's bytes or, if any has none, the first such rank's error.
    pub(crate) fn share(self, mine: Result<&[u8], &Error>) -> Result<Vec<Vec<u8>>> {
        let tagged = match mine {
            Ok(bytes) => [&[0], bytes].concat(),
            Err(error) => [&[1], error.to_string().as_bytes()].concat(),
        };
        let untag = |(rank, piece): (usize, Vec<u8>)| match piece.split_first() {
            Some((0, bytes)) => Ok(bytes.to_vec()),
            _ => {
                let reason = String::from_utf8_lossy(piece.get(1..).unwrap_or_default());
                Err(Error::startup(format!("on rank {rank}, {reason}")))
            }
        };
        self.allgatherv(&tagged)?.into_iter().enumerate().map(untag).collect()
    }

    fn allgatherv(self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let lengths =
            self.allgather(&mine.len().to_ne_bytes(), &vec![size_of::<usize>(); self.size])?;
        let lengths = lengths.as_chunks().0.iter().map(|&bytes| usize::from_ne_bytes(bytes));
        let lengths: Vec<_> = lengths.collect();
        let mut all = self.allgather(mine, &lengths)?.into_iter();
        Ok(lengths.iter().map(|&length| all.by_ref().take(length).collect()).collect())
    }

    /// Joins pieces whose `lengths` all ranks know.
    fn allgather(self, mine: &[u8], lengths: &[usize]) -> Result<Vec<u8>> {
        let (mut counts, mut offsets, mut total) = (Vec::new(), Vec::new(), 0 as c_int);
        for &length in lengths {
            offsets.push(total);
            total = c_int::try_from(length)
                .ok()
                .and_then(|length| total.checked_add(length))
                .ok_or_else(|| Error::startup("the ranks' addresses take more than 2 GiB"))?;
            counts.push(length as c_int);
        }
        let mut all = vec![0; total as usize];
        // SAFETY: the communicator is live, and each buffer is as long as its counts say.
        unsafe {
            call!(PMPI_Allgatherv(
                mine.as_ptr(),
                mine.len() as c_int,
                MPI.byte,
                all.as_mut_ptr(),
                counts.as_ptr(),
                offsets.as_ptr(),
                MPI.byte,
                self.handle,
            ))?;
        }
        Ok(all)
    }
}
