//! For Rust programs on the `mpi` crate.

use allhands::{Communicator, Config, Error, Result};

use crate::abi::{self, Comm, Handle, call};
use crate::bootstrap;
use crate::channel::Channel;
use crate::intracomm::Intracomm;

const _: () = assert!(
    size_of::<mpi::ffi::MPI_Comm>() == size_of::<Comm>(),
    "the mpi crate was built for another MPICC: run `cargo clean -p mpi-sys`"
);

/// Makes an allhands communicator with the ranks of `comm`, in the same order. This is a blocking
/// collective call on `comm`. The result does not use the MPI, and may outlive it.
///
/// ```no_run
/// use allhands::{Config, op::Sum};
///
/// let universe = mpi::initialize().unwrap();
/// let world = allhands_mpi::connect(&universe.world(), Config::new())?.blocking();
/// assert_eq!(world.allreduce_one(1, Sum)?, world.size());
/// # Ok::<_, allhands::Error>(())
/// ```
///
/// Each call starts a progress engine, so make further communicators with
/// [`split`](Communicator::split). The rank, size and bootstrap of `config` are replaced.
///
/// # Errors
/// `comm` is an intercommunicator, the MPI has been finalized, or [`Config::connect`] fails on any
/// rank, in which case all ranks get the same error.
pub fn connect(comm: &impl mpi::traits::Communicator, config: Config) -> Result<Communicator> {
    if !abi::is_running() {
        return Err(Error::invalid(
            "connect: the MPI has been finalized: expected it to be running",
        ));
    }
    let handle = Comm(comm.as_raw().0 as Handle);
    // SAFETY: the communicator is borrowed for the whole of this function.
    let comm = unsafe { Intracomm::new(handle) }?.ok_or_else(|| {
        Error::invalid("connect: `comm` is an intercommunicator: expected an intracommunicator")
    })?;
    // SAFETY: as above. A late rank is waited for here, where no start-up timeout runs.
    unsafe { call!(PMPI_Barrier(handle)) }?;
    bootstrap::connect(&Channel::new(comm)?, config)
}
