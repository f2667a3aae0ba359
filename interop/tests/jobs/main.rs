//! Real jobs on this machine, under the `mpiexec` that is named as `MPICC` is.

#[cfg(feature = "mpi")]
mod bridge;
#[cfg(not(feature = "mpi"))]
mod preload;

use std::path::PathBuf;
use std::process::{Command, Stdio};

const MPICC: &str = match option_env!("MPICC") {
    Some(mpicc) => mpicc,
    None => "mpicc",
};

struct Ended {
    is_success: bool,
    stdout: String,
    stderr: String,
}

impl Ended {
    #[track_caller]
    fn well(self) -> Self {
        assert!(self.is_success, "the job failed:\n{}\n{}", self.stdout, self.stderr);
        self
    }
}

/// Runs a job of one rank for each command, which may begin with variables.
fn launch(commands: &[Vec<String>]) -> Ended {
    let variables = include_str!("../../loopback.env").lines();
    let mut job = Command::new("timeout");
    job.args(["--kill-after=5", "120", &MPICC.replace("mpicc", "mpiexec")])
        .envs(variables.filter_map(|line| line.split_once('=')))
        .stdin(Stdio::null());
    for (rank, command) in commands.iter().enumerate() {
        job.args((rank > 0).then_some(":")).args(["-n", "1", "env"]).args(command);
    }
    let output = job.output().unwrap();
    assert_ne!(output.status.code(), Some(124), "the job hung: {output:?}");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
    Ended { is_success: output.status.success(), stdout, stderr }
}

/// A file that cargo has built, by its path from this program's directory.
fn built(path: &str) -> String {
    let path: PathBuf = std::env::current_exe().unwrap().with_file_name(path);
    assert!(path.exists(), "{} has not been built", path.display());
    path.display().to_string()
}
