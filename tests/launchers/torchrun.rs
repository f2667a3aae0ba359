//! `torchrun`, and launchers that copy its variables.

use crate::support::hosts::Hosts;
use crate::{assert_sums, installed, launch, words};

fn torchrun(hosts: &Hosts, host: usize, options: &str) -> Vec<String> {
    let program = installed("ALLHANDS_TEST_TORCHRUN");
    let options = format!("{program} --nproc-per-node 2 --no-python {options}");
    [hosts.prefix(host), words(&options)].concat()
}

#[test]
#[ignore = "needs root and PyTorch"]
fn on_demand_one_host_with_and_without_the_agents_store() {
    let hosts = Hosts::new(1);
    assert_sums(launch(1, |_| torchrun(&hosts, 0, "")), 2);
    let standalone = || launch(1, |_| torchrun(&hosts, 0, "--standalone"));
    assert_sums(standalone(), 2);
    assert_sums(standalone().env("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", 1), 2);
}

#[test]
#[ignore = "needs root and PyTorch"]
fn on_demand_two_hosts_need_only_a_secret() {
    let hosts = Hosts::new(2);
    let options = |host| format!("--nnodes 2 --node-rank {host} --master-addr host0");
    let job = || launch(2, |host| torchrun(&hosts, host, &options(host)));
    job().start().fail_with("ALLHANDS_SECRET is not set on ranks 0, 1, 2, 3");
    assert_sums(job().env("ALLHANDS_SECRET", "key"), 4);
}

#[test]
#[ignore = "needs root and PyTorch"]
fn on_demand_a_store_serves_restarts_and_several_programs() {
    let hosts = Hosts::new(1);
    let script = r#""$0" && "$0" && [ "$TORCHELASTIC_RESTART_COUNT" = 1 ]"#.to_owned();
    let command = [torchrun(&hosts, 0, "--max-restarts 1 sh -c"), vec![script]].concat();
    assert_sums(launch(1, |_| command.clone()), 2);
}

#[test]
#[ignore = "needs root"]
fn its_variables_alone_lead_to_a_rendezvous() {
    let hosts = Hosts::new(2);
    let job = launch(2, |rank| {
        let variables = format!("env RANK={rank} WORLD_SIZE=2 MASTER_ADDR=host0 MASTER_PORT=29500");
        [hosts.prefix(rank), words(&variables)].concat()
    });
    assert_sums(job.env("ALLHANDS_SECRET", "key"), 2);
}
