//! How a datatype lies in memory.

use std::ffi::c_int;

use crate::abi::{Datatype, MPI, call};

#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// The bytes of data in one element.
    pub(super) size: usize,
    /// Whether an array of elements is known to be just those bytes, in order.
    pub(super) is_dense: bool,
}

impl Layout {
    /// # Safety
    /// `datatype` is null or live.
    #[inline(always)]
    pub(super) unsafe fn of(datatype: Datatype) -> Option<Self> {
        match datatype.predefined() {
            Some(row) => Some(Self { size: row.size as usize, is_dense: true }),
            None if datatype == MPI.datatype_null => None,
            // SAFETY: the datatype is live.
            None => unsafe { Self::ask(datatype) },
        }
    }

    /// Equal size and extent prove nothing of a derived type, which may permute its elements.
    #[inline(never)]
    unsafe fn ask(datatype: Datatype) -> Option<Self> {
        let (mut size, mut lower, mut extent) = (0, 0, 0);
        // SAFETY: the datatype is live.
        unsafe {
            call!(PMPI_Type_size_x(datatype, &mut size)).ok()?;
            call!(PMPI_Type_get_extent(datatype, &mut lower, &mut extent)).ok()?;
            let is_dense = lower == 0 && extent as i64 == size && is_ordered(datatype)?;
            Some(Self { size: size.try_into().ok()?, is_dense })
        }
    }
}

/// Whether a live `datatype` is a named one, or only repeats one.
unsafe fn is_ordered(datatype: Datatype) -> Option<bool> {
    // SAFETY: both combiners have one datatype and at most one integer. A derived datatype that
    // `get_contents` returns is the caller's to free.
    unsafe {
        let how = combiner(datatype)?;
        if how != MPI.combiner_contiguous && how != MPI.combiner_dup {
            return Some(how == MPI.combiner_named);
        }
        let mut inner = Datatype::default();
        call!(PMPI_Type_get_contents(datatype, 1, 0, 1, &mut 0, &mut 0, &mut inner)).ok()?;
        let is_ordered = is_ordered(inner);
        if combiner(inner)? != MPI.combiner_named {
            call!(PMPI_Type_free(&mut inner)).ok()?;
        }
        is_ordered
    }
}

/// How a live `datatype` was made.
unsafe fn combiner(datatype: Datatype) -> Option<c_int> {
    let mut combiner = 0;
    // SAFETY: the datatype is live.
    unsafe { call!(allhands_mpi_combiner(datatype, &mut combiner)) }.ok().map(|()| combiner)
}
