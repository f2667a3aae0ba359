//! Every program in `examples/` checks its own result, so each is run under `allhands run`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(150);

/// Each example's executable, by name. They are built here, since not every `cargo test` does so.
static EXAMPLES: LazyLock<BTreeMap<String, PathBuf>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["build", "--examples", "--message-format=json-render-diagnostics"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    cargo.args(cfg!(feature = "verbs").then_some("--features=verbs"));
    let built = cargo.output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let examples = messages.map(Result::unwrap).filter(|it| it["target"]["kind"][0] == "example");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    examples.map(|it| (text(&it["target"]["name"]), text(&it["executable"]).into())).collect()
});

/// Runs `allhands run OPTIONS PROGRAM ARGUMENTS`, and returns its output, also as one text.
async fn run(options: &[&str], program: &Path, arguments: &[&str]) -> (Output, String) {
    let mut job = tokio::process::Command::new(env!("CARGO_BIN_EXE_allhands"));
    job.arg("run").args(options).arg(program).args(arguments).kill_on_drop(true);
    let output = tokio::time::timeout(DEADLINE, job.output()).await;
    let output = output.unwrap_or_else(|_| panic!("{program:?} hangs")).unwrap();
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into();
    (output, text)
}

#[tokio::test]
async fn every_example_passes_its_own_checks() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").read_dir().unwrap();
    assert_eq!(EXAMPLES.len(), sources.count());
    for (name, program) in EXAMPLES.iter() {
        for ranks in ["1", "3", "4"] {
            let (output, text) = run(&["-n", ranks], program, &[]).await;
            assert!(output.status.success() && !text.is_empty(), "{name} on {ranks}:\n{text}");
        }
    }
}

#[tokio::test]
async fn the_service_goes_on_after_a_shard_is_killed() {
    let (_, text) = run(&["-n", "4", "--keep-going"], &EXAMPLES["service"], &["--kill-one"]).await;
    for shard in 1..4 {
        let line = format!("shard {shard}, after the loss: 270 right answers over 3 shards");
        assert!(text.contains(&line) && !text.contains("Error"), "{text}");
    }
}
