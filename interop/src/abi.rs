//! The MPI underneath: its handles, the constants from `abi.c`, and its profiling interface.

#![cfg_attr(feature = "mpi", allow(dead_code, reason = "the bridge needs only a little of this"))]

use std::ffi::{c_int, c_uint, c_void};

use allhands::{Error, Result};

#[cfg(int_handles)]
pub(crate) type Handle = c_int;
#[cfg(not(int_handles))]
pub(crate) type Handle = usize;

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub(crate) struct $name(pub(crate) Handle);
    )*};
}

handles!(Comm, Datatype, Errhandler, Group, Op);

/// The classes of datatype by which MPI says what operators apply.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(dead_code, reason = "`abi.c` makes them")]
pub(crate) enum Family {
    Signed,
    Unsigned,
    Float,
    Complex,
    Logical,
    Byte,
    Text,
}

/// One of C's datatypes.
#[repr(C)]
pub(crate) struct Predefined {
    datatype: Datatype,
    pub(crate) family: Family,
    pub(crate) size: c_uint,
}

#[derive(Clone, Copy)]
#[repr(C)]
#[allow(dead_code, reason = "`abi.c` makes them")]
pub(crate) enum Operator {
    Sum,
    Max,
    Min,
    Prod,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    BitAnd,
    BitOr,
    BitXor,
}

#[repr(C)]
struct Builtin {
    op: Op,
    operator: Operator,
}

#[repr(C)]
pub(crate) struct Constants {
    predefined: &'static [Predefined; 25],
    builtin: &'static [Builtin; 10],
    pub(crate) in_place: *const c_void,
    pub(crate) status_ignore: *mut c_void,
    pub(crate) comm_world: Comm,
    pub(crate) comm_null: Comm,
    pub(crate) datatype_null: Datatype,
    pub(crate) byte: Datatype,
    pub(crate) int64: Datatype,
    pub(crate) max: Op,
    pub(crate) errors_return: Errhandler,
    pub(crate) any_source: c_int,
    pub(crate) undefined: c_int,
    pub(crate) unequal: c_int,
    pub(crate) combiner_named: c_int,
    pub(crate) combiner_dup: c_int,
    pub(crate) combiner_contiguous: c_int,
    pub(crate) err_arg: c_int,
    pub(crate) err_not_same: c_int,
    pub(crate) err_intern: c_int,
    pub(crate) err_other: c_int,
}

impl Datatype {
    #[inline]
    pub(crate) fn predefined(self) -> Option<&'static Predefined> {
        MPI.predefined.iter().find(|row| row.datatype == self)
    }
}

impl Op {
    #[inline]
    pub(crate) fn operator(self) -> Option<Operator> {
        MPI.builtin.iter().find(|row| row.op == self).map(|row| row.operator)
    }
}

pub(crate) const SUCCESS: c_int = 0;

/// Turns what the MPI's `function` returned into a result.
pub(crate) fn check(function: &str, code: c_int) -> Result<()> {
    match code {
        SUCCESS => Ok(()),
        _ => Err(Error::other(format!("{function} failed with error code {code}"))),
    }
}

/// Calls a function of the MPI, and checks what it returns.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::abi::check(stringify!($function), $crate::abi::$function($($argument),*))
    };
}
pub(crate) use call;

type CopyAttribute =
    unsafe extern "C" fn(Comm, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
type DeleteAttribute = unsafe extern "C" fn(Comm, c_int, *mut c_void, *mut c_void) -> c_int;

// A C++ error handler may throw.
#[rustfmt::skip]
unsafe extern "C-unwind" {
    #[link_name = "allhands_mpi_abi"]
    pub(crate) safe static MPI: Constants;

    pub(crate) safe fn PMPI_Initialized(flag: &mut c_int) -> c_int;
    pub(crate) safe fn PMPI_Finalized(flag: &mut c_int) -> c_int;

    pub(crate) fn PMPI_Comm_rank(comm: Comm, rank: &mut c_int) -> c_int;
    pub(crate) fn PMPI_Comm_size(comm: Comm, size: &mut c_int) -> c_int;
    pub(crate) fn PMPI_Comm_test_inter(comm: Comm, flag: &mut c_int) -> c_int;
    pub(crate) fn PMPI_Comm_compare(one: Comm, other: Comm, result: &mut c_int) -> c_int;
    pub(crate) fn PMPI_Comm_split(comm: Comm, color: c_int, key: c_int, made: &mut Comm) -> c_int;
    pub(crate) fn PMPI_Comm_free(comm: *mut Comm) -> c_int;
    pub(crate) fn PMPI_Comm_disconnect(comm: *mut Comm) -> c_int;
    pub(crate) fn PMPI_Comm_set_errhandler(comm: Comm, handler: Errhandler) -> c_int;
    pub(crate) fn PMPI_Comm_call_errhandler(comm: Comm, code: c_int) -> c_int;
    pub(crate) fn PMPI_Comm_create_keyval(copy: CopyAttribute, delete: DeleteAttribute, key: &mut c_int, state: *mut c_void) -> c_int;
    pub(crate) fn PMPI_Comm_get_attr(comm: Comm, key: c_int, value: &mut *mut c_void, found: &mut c_int) -> c_int;
    pub(crate) fn PMPI_Comm_set_attr(comm: Comm, key: c_int, value: *mut c_void) -> c_int;
    pub(crate) fn PMPI_Comm_group(comm: Comm, group: &mut Group) -> c_int;
    pub(crate) fn PMPI_Group_translate_ranks(from: Group, count: c_int, ranks: *const c_int, to: Group, translated: *mut c_int) -> c_int;
    pub(crate) fn PMPI_Group_free(group: &mut Group) -> c_int;

    pub(crate) fn PMPI_Type_size_x(datatype: Datatype, size: &mut i64) -> c_int;
    pub(crate) fn PMPI_Type_get_extent(datatype: Datatype, lower: &mut isize, extent: &mut isize) -> c_int;
    pub(crate) fn allhands_mpi_combiner(datatype: Datatype, combiner: &mut c_int) -> c_int;
    pub(crate) fn PMPI_Type_get_contents(datatype: Datatype, max_integers: c_int, max_addresses: c_int, max_datatypes: c_int, integers: *mut c_int, addresses: *mut isize, datatypes: *mut Datatype) -> c_int;
    pub(crate) fn PMPI_Type_create_hindexed_block(count: c_int, length: c_int, offsets: *const isize, old: Datatype, made: &mut Datatype) -> c_int;
    pub(crate) fn PMPI_Type_commit(datatype: &mut Datatype) -> c_int;
    pub(crate) fn PMPI_Type_free(datatype: &mut Datatype) -> c_int;
    pub(crate) fn PMPI_Pack(data: *const c_void, count: c_int, datatype: Datatype, packed: *mut u8, size: c_int, position: &mut c_int, comm: Comm) -> c_int;
    pub(crate) fn PMPI_Unpack(packed: *const u8, size: c_int, position: &mut c_int, data: *mut c_void, count: c_int, datatype: Datatype, comm: Comm) -> c_int;

    pub(crate) fn PMPI_Iprobe(source: c_int, tag: c_int, comm: Comm, found: &mut c_int, status: *mut c_void) -> c_int;
    pub(crate) fn PMPI_Allgatherv(mine: *const u8, count: c_int, datatype: Datatype, all: *mut u8, counts: *const c_int, offsets: *const c_int, all_type: Datatype, comm: Comm) -> c_int;

    pub(crate) fn PMPI_Barrier(comm: Comm) -> c_int;
    pub(crate) fn PMPI_Bcast(data: *mut c_void, count: c_int, datatype: Datatype, root: c_int, comm: Comm) -> c_int;
    pub(crate) fn PMPI_Reduce(send: *const c_void, recv: *mut c_void, count: c_int, datatype: Datatype, op: Op, root: c_int, comm: Comm) -> c_int;
    pub(crate) fn PMPI_Allreduce(send: *const c_void, recv: *mut c_void, count: c_int, datatype: Datatype, op: Op, comm: Comm) -> c_int;
    pub(crate) fn PMPI_Reduce_scatter_block(send: *const c_void, recv: *mut c_void, count: c_int, datatype: Datatype, op: Op, comm: Comm) -> c_int;
    pub(crate) fn PMPI_Gather(send: *const c_void, send_count: c_int, send_type: Datatype, recv: *mut c_void, recv_count: c_int, recv_type: Datatype, root: c_int, comm: Comm) -> c_int;
    pub(crate) fn PMPI_Allgather(send: *const c_void, send_count: c_int, send_type: Datatype, recv: *mut c_void, recv_count: c_int, recv_type: Datatype, comm: Comm) -> c_int;
    pub(crate) fn PMPI_Alltoall(send: *const c_void, send_count: c_int, send_type: Datatype, recv: *mut c_void, recv_count: c_int, recv_type: Datatype, comm: Comm) -> c_int;
}

/// Whether `MPI_Init` has been called, and `MPI_Finalize` has not.
pub(crate) fn is_running() -> bool {
    let (mut initialized, mut finalized) = (0, 0);
    PMPI_Initialized(&mut initialized);
    PMPI_Finalized(&mut finalized);
    initialized != 0 && finalized == 0
}
