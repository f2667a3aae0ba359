//! Mistakes in how a job is started, each of which ends every process with a clear error.

use crate::support::Program;
use crate::words;

/// Connects on being told to, so that a loaded machine cannot make a rank late.
fn connects_when_told() -> Program {
    Program::plain(|| {
        println!("ready");
        std::io::stdin().read_line(&mut String::new()).unwrap();
        connect();
    })
}

fn connect() {
    match allhands::blocking::init() {
        Ok(world) => println!("rank {} of {}", world.rank(), world.size()),
        Err(error) => panic!("{error}"),
    }
}

fn fails_together(program: &Program, variables: [&str; 3], expected: &str) {
    let job = program.job(3, "").under(|rank| words(&format!("env {}", variables[rank])));
    let mut job = job.start();
    job.expect_from_all("ready");
    job.tell_all("go");
    job.fail_with(expected);
}

#[test]
fn a_duplicate_rank() {
    let program = connects_when_told();
    fails_together(&program, ["", "", "ALLHANDS_RANK=1"], "two processes claim rank 1");
    fails_together(&program, ["", "", "ALLHANDS_RANK=0"], "two processes claim rank 0");
}

#[test]
fn ranks_that_disagree_on_the_size() {
    let expected = "rank 2 was given 4 but rank 0 was given 3";
    fails_together(&connects_when_told(), ["", "", "ALLHANDS_SIZE=4"], expected);
}

#[test]
fn ranks_with_no_transport_in_common() {
    let variables =
        ["ALLHANDS_TRANSPORTS=shm", "ALLHANDS_TRANSPORTS=tcp", "ALLHANDS_TRANSPORTS=tcp"];
    fails_together(&connects_when_told(), variables, "no transport in common");
}

#[test]
fn settings_that_cannot_place_a_rank() {
    let program = Program::plain(connect);
    let alone = "ALLHANDS_RANK= ALLHANDS_SIZE= ALLHANDS_RENDEZVOUS=";
    for (variables, expected) in [
        ("ALLHANDS_RANK=2 ALLHANDS_SIZE=2", "rank 2 is out of range: expected 0 to 1"),
        ("ALLHANDS_RANK=one", r#"ALLHANDS_RANK is "one": expected a whole number"#),
        ("ALLHANDS_RANK=0", "ALLHANDS_SIZE is not set"),
        ("ALLHANDS_SIZE=2", "ALLHANDS_RANK is not set"),
        ("ALLHANDS_RENDEZVOUS=localhost:1", "ALLHANDS_RANK is not set"),
        ("ALLHANDS_RANK=0 ALLHANDS_SIZE=2", "ALLHANDS_RENDEZVOUS is not set"),
        ("JOB_COMPLETION_INDEX=0", "ALLHANDS_SIZE is not set"),
        ("SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID is not set"),
        ("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0 ALLHANDS_SIZE=1", "set to 1: expected 2"),
        ("PMI_FD=999 PMI_RANK=0 PMI_SIZE=2", "the launcher's PMI socket failed"),
        ("PMI_FD=1 PMI_RANK=0 PMI_SIZE=2", "the launcher's PMI socket failed"),
        ("OMPI_COMM_WORLD_SIZE=2", "a launcher started this process"),
        ("SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PMI_SIZE=2", "a launcher started this process"),
    ] {
        let job = program.job(1, "").under(|_| words(&format!("env {alone} {variables}")));
        job.start().fail_with(expected);
    }
}

#[test]
fn a_batch_script_and_an_explicit_rank_both_run_alone() {
    let program = Program::plain(connect);
    for variables in [
        "ALLHANDS_RANK= ALLHANDS_SIZE= ALLHANDS_RENDEZVOUS= SLURM_PROCID=0 SLURM_NTASKS=8",
        "PMI_FD=999 PMI_RANK=3 PMI_SIZE=8",
    ] {
        let job = program.job(1, "").under(|_| words(&format!("env {variables}")));
        assert!(job.start().succeed()[0].output.contains("rank 0 of 1"));
    }
}

#[test]
fn a_misspelt_variable_shows_with_no_subscriber() {
    let job = Program::plain(connect).job(1, "").env("ALLHANDS_TRANSPORT", "tcp");
    let output = &job.start().succeed()[0].output;
    assert!(output.contains("did you mean ALLHANDS_TRANSPORTS?"), "{output}");
    assert_eq!(output.matches("warning").count(), 1, "{output}");
}
