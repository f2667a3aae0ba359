//! allhands for MPI programs, in one of two forms.
//!
//! - By default this is a library to preload. It takes over an unchanged program's common
//!   collectives, and leaves everything else to the MPI underneath:
//!
//!   ```text
//!   mpirun -x LD_PRELOAD=liballhands_mpi.so -n 8 ./existing_program
//!   ```
//! - With the feature `mpi` it defines no `MPI_*` function. It has `connect` instead, which makes an
//!   [`allhands::Communicator`] from a communicator of the `mpi` crate.
//!
//! Either is built for the one MPI that `MPICC` names.

mod abi;
mod bootstrap;
#[cfg(feature = "mpi")]
mod bridge;
mod channel;
mod intracomm;
#[cfg(not(feature = "mpi"))]
mod preload;

#[cfg(feature = "mpi")]
pub use bridge::connect;
