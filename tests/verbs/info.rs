//! What `allhands info` says about the device.

use std::process::Command;

use super::*;

/// The section on RDMA, with these variables set.
fn rdma_section(variables: &[(&str, &str)]) -> String {
    let mut info = Command::new(env!("CARGO_BIN_EXE_allhands"));
    let output = info.arg("info").envs(variables.iter().copied()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    text.split("\n\n").find(|section| section.starts_with("RDMA\n")).expect(&text).into()
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn info_lists_the_device_the_choice_and_the_reason() {
    let port = format!("{DEVICE} port 1: active, MTU {MTU}");
    let section = rdma_section(&[]);
    let choice = format!("chosen: {DEVICE} port 1, GID ");
    let reason = "192.0.2.1), because it is the first RoCE v2 entry with a routable IPv4 address";
    assert!([&port, &choice, reason].iter().all(|part| section.contains(part)), "{section}");

    let section = rdma_section(&[("ALLHANDS_VERBS_DEVICE", "absent0")]);
    let (ports, reason) = section.split_once("not used, because ").expect(&section);
    assert!(ports.contains(&port) && reason.contains("absent0"), "{section}");
}
