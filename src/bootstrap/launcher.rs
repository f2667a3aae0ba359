//! Recognises the launcher that started this process, and chooses the bootstrap to match.

use std::fmt;
use std::str::FromStr;

use super::{Channel, Place, pmi, pmix, rendezvous, slurm, torchrun};
use crate::config::{Settings, check_place};
use crate::{Error, Result};

/// A program that starts the processes of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launcher {
    /// PyTorch's `torchrun`, or anything that sets `RANK`, `WORLD_SIZE` and `MASTER_ADDR` as it does.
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

/// The variables that give each launcher away. One launcher often runs within another and inherits
/// its variables, so those that are usually the inner one come first.
const SIGNS: &[(&[&str], Launcher)] = &[
    (&["TORCHELASTIC_RUN_ID"], Launcher::Torchrun),
    (&["PMIX_RANK", "OMPI_COMM_WORLD_SIZE"], Launcher::Pmix),
    (&["PMI_FD"], Launcher::Pmi),
    (&["PMIX_RANK"], Launcher::Pmix),
    (&["SLURM_STEP_NUM_TASKS"], Launcher::Slurm),
    (&["RANK", "WORLD_SIZE", "MASTER_ADDR"], Launcher::Torchrun),
    (&["JOB_COMPLETION_INDEX"], Launcher::Kubernetes),
];

/// Variables that show a process to be one of several, each with its value in a process that is not.
const SIGNS_OF_COMPANY: &[(&str, &str)] = &[
    ("PMI_SIZE", "1"),
    ("PMI_PORT", ""),
    ("OMPI_COMM_WORLD_SIZE", "1"),
    ("MV2_COMM_WORLD_SIZE", "1"),
    ("WORLD_SIZE", "1"),
    ("FLUX_JOB_SIZE", "1"),
    ("JSM_NAMESPACE_SIZE", "1"),
    ("PALS_RANKID", ""),
    ("ALPS_APP_PE", ""),
];

impl Launcher {
    /// The launcher that started this process, if there is one. It goes unused if the settings give
    /// both a rank and a size, as `allhands run` does.
    pub fn detect() -> Option<Self> {
        let is_set = |name: &&str| variable(name).is_some();
        SIGNS.iter().find(|(names, _)| names.iter().all(is_set)).map(|&(_, launcher)| launcher)
    }

    /// The variables that hold the rank and the size.
    fn variables(self) -> [&'static str; 2] {
        match self {
            Self::Torchrun => ["RANK", "WORLD_SIZE"],
            Self::Pmi => ["PMI_RANK", "PMI_SIZE"],
            Self::Pmix if variable("OMPI_COMM_WORLD_SIZE").is_some() => {
                ["PMIX_RANK", "OMPI_COMM_WORLD_SIZE"]
            }
            Self::Pmix => ["PMIX_RANK", "SLURM_STEP_NUM_TASKS"],
            Self::Slurm => ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
            Self::Kubernetes => ["JOB_COMPLETION_INDEX", "ALLHANDS_SIZE"],
        }
    }

    fn place(self, settings: &Settings) -> Result<Place> {
        let [rank, size] = self.variables();
        let size = match settings.size {
            Some(given) if self == Self::Kubernetes => given,
            _ => self.require(size)?,
        };
        self.confirm(Place { rank: self.require(rank)?, size }, settings)
    }

    /// Checks the launcher's word against a rank or a size that the settings give.
    pub(super) fn confirm(self, place: Place, settings: &Settings) -> Result<Place> {
        check_place(place.rank, place.size)?;
        for (name, given, launched) in
            [("rank", settings.rank, place.rank), ("size", settings.size, place.size)]
        {
            if let Some(given) = given.filter(|&given| given != launched) {
                return Err(Error::invalid(format!(
                    "the {name} is set to {given}: expected {launched}, as {self} says"
                )));
            }
        }
        Ok(place)
    }

    /// The value of a variable without which a job cannot start under this launcher.
    pub(super) fn require<T: FromStr<Err: fmt::Display>>(self, name: &str) -> Result<T> {
        let unset = || Error::invalid(format!("{name} is not set: expected it under {self}"));
        let text = variable(name).ok_or_else(unset)?;
        text.parse().map_err(|error| {
            Error::invalid(format!("{name} is {text:?}: expected a number from {self} ({error})"))
        })
    }

    async fn open(self, settings: &Settings) -> Result<Option<Channel>> {
        if self == Self::Pmix && settings.rendezvous.is_none() {
            return pmix::open(settings).await.map(Some);
        }
        let place = self.place(settings)?;
        match self {
            // These two may be no more than the shell from which another launcher was run.
            Self::Slurm | Self::Kubernetes if place.size == 1 => alone(),
            _ if place.size == 1 || settings.rendezvous.is_some() => meet(settings, place).await,
            Self::Torchrun => torchrun::open(settings, place).await.map(Some),
            Self::Pmi => pmi::open(place).await.map(Some),
            Self::Slurm => slurm::open(settings, place).await.map(Some),
            Self::Pmix | Self::Kubernetes => meet(settings, place).await,
        }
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

/// The way to the other ranks, or `None` if there are none.
pub(super) async fn open(settings: &Settings) -> Result<Option<Channel>> {
    let unset = |missing: &str, given: &str| {
        Err(Error::invalid(format!(
            "ALLHANDS_{missing} is not set and no launcher gives it: expected it beside the {given}"
        )))
    };
    match (settings.rank, settings.size, Launcher::detect()) {
        (Some(rank), Some(size), _) => meet(settings, Place { rank, size }).await,
        (_, _, Some(launcher)) => launcher.open(settings).await,
        (Some(_), None, None) => unset("SIZE", "rank"),
        (None, Some(2..), None) => unset("RANK", "size"),
        (None, None, None) if settings.rendezvous.is_some() => unset("RANK", "rendezvous"),
        (None, _, None) => alone(),
    }
}

async fn meet(settings: &Settings, place: Place) -> Result<Option<Channel>> {
    match &settings.rendezvous {
        _ if place.size == 1 => Ok(None),
        Some(address) => rendezvous::meet(settings, place, address.clone(), "").await.map(Some),
        None => Err(Error::invalid(format!(
            "ALLHANDS_RENDEZVOUS is not set: expected the host:port at which the job's {} ranks \
             meet rank 0",
            place.size
        ))),
    }
}

/// Makes sure that no launcher, known or not, started this process as one of several.
fn alone() -> Result<Option<Channel>> {
    for (name, if_alone) in SIGNS_OF_COMPANY {
        if let Some(value) = variable(name).filter(|value| value != if_alone) {
            return Err(Error::startup(format!(
                "{name} is {value:?}, so a launcher started this process, but it offers no known \
                 way to reach the others; set ALLHANDS_RANK, ALLHANDS_SIZE and \
                 ALLHANDS_RENDEZVOUS, or ALLHANDS_RANK=0 and ALLHANDS_SIZE=1 to run alone"
            )));
        }
    }
    Ok(None)
}
