//! What the library prints.

use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, process};

use crate::abi::{self, MPI};

/// Prints a line in one write, so that those of different ranks stay whole.
pub(super) fn notify(message: impl Display) {
    let _ = std::io::stderr().write_all(format!("allhands-mpi: {message}\n").as_bytes());
}

/// A collective that the library may take.
#[derive(Clone, Copy)]
pub(super) enum Function {
    Barrier,
    Bcast,
    Gather,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatterBlock,
}

const NAMES: [&str; 8] = [
    "MPI_Barrier",
    "MPI_Bcast",
    "MPI_Gather",
    "MPI_Allgather",
    "MPI_Alltoall",
    "MPI_Reduce",
    "MPI_Allreduce",
    "MPI_Reduce_scatter_block",
];

impl Function {
    pub(super) fn name(self) -> &'static str {
        NAMES[self as usize]
    }
}

#[derive(Default)]
struct Tally {
    taken: AtomicU64,
    passed: AtomicU64,
}

struct Report {
    rank: i32,
    process: u32,
    tallies: [Tally; NAMES.len()],
}

static REPORT: LazyLock<Option<Report>> = LazyLock::new(|| {
    let setting = env::var_os("ALLHANDS_MPI_REPORT")?;
    if setting.is_empty() || setting == "0" || !abi::is_running() {
        return None;
    }
    let mut rank = 0;
    // SAFETY: the MPI is running, and the handler lives as long as the library.
    unsafe {
        abi::PMPI_Comm_rank(MPI.comm_world, &mut rank);
        libc::atexit(print);
    }
    Some(Report { rank, process: process::id(), tallies: Default::default() })
});

#[inline]
pub(super) fn count(function: Function, is_taken: bool) {
    if let Some(report) = &*REPORT {
        let Tally { taken, passed } = &report.tallies[function as usize];
        if is_taken { taken } else { passed }.fetch_add(1, Relaxed);
    }
}

extern "C" fn print() {
    // A forked child inherits the handler.
    let Some(report) = REPORT.as_ref().filter(|report| report.process == process::id()) else {
        return;
    };
    for (name, tally) in NAMES.iter().zip(&report.tallies) {
        let (taken, passed) = (tally.taken.load(Relaxed), tally.passed.load(Relaxed));
        if taken + passed > 0 {
            notify(format_args!("rank {}: {name}: {taken} taken, {passed} passed on", report.rank));
        }
    }
}
