//! The `MPI_*` functions that take the place of the MPI's own.
//!
//! Each collective returns `None` to pass its call on. All ranks must choose alike, so they go only
//! by the communicator, the number of bytes and, in a reduction, the datatype and operator. A rank
//! also passes on invalid arguments, for the MPI to report.
//!
//! The rule for `unsafe` throughout is that the program calls as the MPI standard requires: its
//! handles are null or live, and its buffers are as long as their counts and datatypes say.

mod attribute;
mod buffer;
mod datatype;
mod movement;
mod operator;
mod reduction;
mod report;
mod seat;

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use allhands::{Error, Result};

use self::report::{Function, notify};
use crate::abi::{self, Comm, Datatype, MPI, Op, SUCCESS};

macro_rules! take_over {
    ($(
        $name:ident($($argument:ident: $type:ty),*) = $function:ident, $ours:path, $theirs:ident;
    )*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type,)* comm: Comm) -> c_int {
            // SAFETY: the program calls as MPI requires.
            unsafe {
                match attempt(Function::$function, || $ours($($argument,)* comm)) {
                    None => abi::$theirs($($argument,)* comm),
                    Some(SUCCESS) => SUCCESS,
                    Some(code) => {
                        abi::PMPI_Comm_call_errhandler(comm, code);
                        code
                    }
                }
            }
        }
    )*};
}

take_over! {
    MPI_Barrier() = Barrier, movement::barrier, PMPI_Barrier;
    MPI_Bcast(data: *mut c_void, count: c_int, datatype: Datatype, root: c_int)
        = Bcast, movement::bcast, PMPI_Bcast;
    MPI_Gather(
        send: *const c_void, send_count: c_int, send_type: Datatype,
        recv: *mut c_void, recv_count: c_int, recv_type: Datatype, root: c_int
    ) = Gather, movement::gather, PMPI_Gather;
    MPI_Allgather(
        send: *const c_void, send_count: c_int, send_type: Datatype,
        recv: *mut c_void, recv_count: c_int, recv_type: Datatype
    ) = Allgather, movement::allgather, PMPI_Allgather;
    MPI_Alltoall(
        send: *const c_void, send_count: c_int, send_type: Datatype,
        recv: *mut c_void, recv_count: c_int, recv_type: Datatype
    ) = Alltoall, movement::alltoall, PMPI_Alltoall;
    MPI_Reduce(
        send: *const c_void, recv: *mut c_void, count: c_int, datatype: Datatype, op: Op, root: c_int
    ) = Reduce, reduction::reduce, PMPI_Reduce;
    MPI_Allreduce(send: *const c_void, recv: *mut c_void, count: c_int, datatype: Datatype, op: Op)
        = Allreduce, reduction::allreduce, PMPI_Allreduce;
    MPI_Reduce_scatter_block(
        send: *const c_void, recv: *mut c_void, count: c_int, datatype: Datatype, op: Op
    ) = ReduceScatterBlock, reduction::reduce_scatter_block, PMPI_Reduce_scatter_block;
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPI_Comm_free(comm: *mut Comm) -> c_int {
    // SAFETY: the program calls as MPI requires.
    unsafe { attribute::while_freeing(comm.as_ref().copied(), || abi::PMPI_Comm_free(comm)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPI_Comm_disconnect(comm: *mut Comm) -> c_int {
    // SAFETY: the program calls as MPI requires.
    unsafe { attribute::while_freeing(comm.as_ref().copied(), || abi::PMPI_Comm_disconnect(comm)) }
}

/// The return code of `ours`, unless it passes the call on. A panic stops here.
#[inline(always)]
fn attempt(function: Function, ours: impl FnOnce() -> Option<Result<()>>) -> Option<c_int> {
    let counted = || {
        let outcome = ours();
        report::count(function, outcome.is_some());
        outcome.map(|outcome| outcome.map_or_else(|error| explain(function, error), |()| SUCCESS))
    };
    catch_unwind(AssertUnwindSafe(counted)).unwrap_or(Some(MPI.err_intern))
}

/// Prints what an error code cannot say, and returns the code.
#[cold]
fn explain(function: Function, error: Error) -> c_int {
    notify(format_args!("{}: {error}", function.name()));
    match error {
        Error::InvalidArgument { .. } => MPI.err_arg,
        Error::Mismatch { .. } => MPI.err_not_same,
        _ => MPI.err_other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_code() {
        assert_eq!(attempt(Function::Barrier, || panic!("a bug")), Some(MPI.err_intern));
    }
}
