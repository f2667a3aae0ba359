//! Recognises the launcher that started this process by the variables that it set.

use std::fmt;

/// A program that starts the processes of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launcher {
    /// PyTorch's `torchrun`.
    Torchrun,
    /// MPICH's or Intel's `mpiexec`, or `srun --mpi=pmi2`.
    Pmi,
    /// Open MPI's `mpirun`, or `srun --mpi=pmix`.
    Pmix,
    /// `srun` with no process management interface.
    Slurm,
    /// A Kubernetes Indexed Job.
    Kubernetes,
}

/// The variable that gives each launcher away. One launcher often runs within another and inherits
/// its variables, so those that are usually the inner one come first.
const SIGNS: &[(&str, Launcher)] = &[
    ("TORCHELASTIC_RUN_ID", Launcher::Torchrun),
    ("PMI_FD", Launcher::Pmi),
    ("PMIX_RANK", Launcher::Pmix),
    ("SLURM_STEP_NUM_TASKS", Launcher::Slurm),
    ("JOB_COMPLETION_INDEX", Launcher::Kubernetes),
];

impl Launcher {
    /// The launcher that started this process, if there is one. It goes unused if the settings give
    /// both a rank and a size, as `allhands run` does.
    pub fn detect() -> Option<Self> {
        SIGNS.iter().find(|(name, _)| variable(name).is_some()).map(|&(_, launcher)| launcher)
    }
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Torchrun => "torchrun",
            Self::Pmi => "PMI-1 (mpiexec or srun --mpi=pmi2)",
            Self::Pmix => "PMIx (mpirun or srun --mpi=pmix)",
            Self::Slurm => "srun",
            Self::Kubernetes => "a Kubernetes Indexed Job",
        })
    }
}

/// A variable's value, unless it is unset or empty.
pub(super) fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}
