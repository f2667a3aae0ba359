//! Starting a job: by hand, and under each launcher.

mod bad_input;
mod explicit;
mod kubernetes;
mod mpi;
mod slurm;
#[path = "../support/mod.rs"]
mod support;
mod torchrun;

use std::process::Command;
use std::sync::LazyLock;

use support::{Ending, Launch, Program};

/// The path of `examples/hello.rs`, freshly built. Cargo builds no example for `--test launchers`.
static HELLO: LazyLock<String> = LazyLock::new(|| {
    let arguments = ["build", "--example=hello", "--message-format=json"];
    let built = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = String::from_utf8(built.stdout).unwrap();
    let (_, rest) = messages.rsplit_once(r#""executable":""#).unwrap();
    rest.split('"').next().unwrap().to_owned()
});

/// Runs `hello` under each of `count` commands, with none of the settings that place a rank.
fn launch(count: usize, mut command: impl FnMut(usize) -> Vec<String>) -> Launch {
    let placing = ["ALLHANDS_RANK", "ALLHANDS_SIZE", "ALLHANDS_RENDEZVOUS", "ALLHANDS_SECRET"];
    let job = Program::plain(|| unreachable!("`hello` ignores its arguments")).job(count, "");
    placing
        .into_iter()
        .fold(job, |job, name| job.env(name, ""))
        .env("ALLHANDS_STARTUP_TIMEOUT", "100s")
        .under(|index| [command(index), vec![HELLO.clone()]].concat())
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

/// A launcher that only on-demand tests use.
fn installed(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable} to the launcher's path"))
}

/// Asserts that the job succeeds, and that each of `size` ranks prints the right sum.
#[track_caller]
fn assert_sums(job: Launch, size: usize) {
    let outputs: Vec<_> =
        job.start().succeed().into_iter().map(|Ending { output, .. }| output).collect();
    let output = outputs.join("\n");
    for rank in 0..size {
        let line = format!("rank {rank} of {size}: the sum is {}", size * (size + 1) / 2);
        assert!(output.contains(&line), "no {line:?} in\n{output}");
    }
}
