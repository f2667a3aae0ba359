//! A program on the `mpi` crate that has moved one of its calls to allhands.
//!
//! ```text
//! cargo build --features mpi --example bridge && mpiexec -n 3 target/debug/examples/bridge
//! ```

use allhands::Config;
use allhands::op::Sum;
use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives};

fn main() -> allhands::Result<()> {
    let universe = mpi::initialize().expect("MPI starts once");
    let old = universe.world();
    let new = allhands_mpi::connect(&old, Config::new())?.blocking();
    assert_eq!(new.rank(), old.rank() as usize);

    let (mine, mut total) = (old.rank() + 1, 0);
    old.all_reduce_into(&mine, &mut total, SystemOperation::sum());
    assert_eq!(new.allreduce_one(mine, Sum)?, total);

    if new.rank() == 0 {
        println!("{} ranks agree on {total}", new.size());
    }
    new.close()
}
