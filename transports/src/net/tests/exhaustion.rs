use std::fs::File;
use std::process::Command;
use std::{env, iter};

use rustix::process::{Resource, Rlimit, setrlimit};

use super::*;

const IS_ALONE: &str = "NET_TEST_HAS_ITS_OWN_PROCESS";

/// The limit is the whole process's, so this test starts itself again in a process of its own.
#[tokio::test]
async fn both_ranks_learn_of_the_limit_on_open_files() {
    if env::var_os(IS_ALONE).is_none() {
        let mut command = Command::new(env::current_exe().unwrap());
        let output = command.arg("limit_on_open_files").env(IS_ALONE, "1").output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("1 passed; 0 failed"), "{report}");
    }
    setrlimit(Resource::Nofile, Rlimit { current: Some(32), maximum: Some(48) }).unwrap();
    let [mut dialler, mut full, _third] = job(&[LinkKind::Tcp]);
    dialler.open(1);
    assert!(futures::poll!(Box::pin(next(&mut dialler))).is_pending());
    let _all_the_rest: Vec<_> = iter::from_fn(|| File::open("/dev/null").ok()).collect();

    full.open(2);
    let error = next_error(&mut full).await.to_string();
    assert!(error.contains("this rank has reached its limit of 48 open files"), "{error}");
    tokio::select! {
        error = next_error(&mut dialler) => {
            assert!(error.to_string().contains("it has reached its limit of 48 open"), "{error}");
        }
        _ = next(&mut full) => panic!("it did not ask for rank 0"),
    }
}
