//! `srun` in each of its modes.

use crate::support::hosts::Hosts;
use crate::{assert_sums, launch, words};

fn srun(mode: &str) {
    let cluster = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slurm-local").to_owned();
    let srun = words(&format!("srun --mpi={mode} --overcommit -n 4"));
    assert_sums(launch(1, |_| [vec![cluster.clone()], srun.clone()].concat()), 4);
}

#[test]
#[ignore = "needs root and Slurm"]
fn plain_srun() {
    srun("none");
}

#[test]
#[ignore = "needs root and Slurm"]
fn srun_with_pmi2() {
    srun("pmi2");
}

#[test]
#[ignore = "needs root, Slurm and PMIx"]
fn srun_with_pmix() {
    srun("pmix");
}

/// The test cluster has one node, so this sets the variables that `srun` would.
#[test]
#[ignore = "needs root"]
fn the_environment_of_plain_srun_on_two_nodes_needs_only_a_secret() {
    let hosts = Hosts::new(2);
    let job = || {
        launch(4, |rank| {
            let node = rank / 2;
            let variables = format!(
                "env SLURM_JOB_ID=77 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NUM_NODES=2
                SLURM_STEP_NODELIST=host[0-1] SLURM_PROCID={rank} SLURM_NODEID={node}"
            );
            [hosts.prefix(node), words(&variables)].concat()
        })
    };
    job().start().fail_with("give every rank the same ALLHANDS_SECRET");
    assert_sums(job().env("ALLHANDS_SECRET", "key"), 4);
}
