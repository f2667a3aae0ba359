//! Processes that start with different components or settings.

use allhands::Config;
use allhands::op::Sum;

use crate::chain_of;
use crate::probe::{Log, Probe};
use crate::support::{Program, transports};

const RANKS: usize = 3;

fn rank() -> usize {
    std::env::var("ALLHANDS_RANK").unwrap().parse().unwrap()
}

/// Connects, and checks that the world and a copy of it have this chain and work.
fn assert_chain(config: Config, expected: &str) {
    let world = config.connect_blocking().unwrap();
    for communicator in [world.dup().unwrap(), world] {
        assert_eq!(chain_of(communicator.as_async()), expected);
        assert_eq!(communicator.allreduce_one(1, Sum).unwrap(), RANKS);
    }
}

#[test]
fn ranks_use_the_components_that_all_have_at_the_lowest_priority() {
    Program::plain(|| {
        let log = Log::default();
        let names = [["a", "b", "d"], ["d", "c", "b"], ["c", "a", "d"]][rank()];
        let add = |config: Config, name| config.component(log.probe(name, 80 - rank() as u32));
        assert_chain(names.into_iter().fold(Config::new(), add), "d=78 tuned=30 basic=0");
        assert_eq!(log.all("init"), ["d init"]);
    })
    .passes_with([RANKS]);
}

#[test]
fn a_component_of_one_rank_alone_is_never_asked() {
    Program::plain(|| {
        let (log, config) = (Log::default(), Config::new());
        let config = if rank() == 1 { config.component(log.probe("own", 90)) } else { config };
        assert_chain(config, "tuned=30 basic=0");
        assert_eq!(log.count("own query"), 0);
    })
    .passes_with([RANKS]);
}

#[test]
fn a_failure_to_initialise_on_one_rank_drops_the_component_on_all() {
    let program = Program::plain(|| {
        let log = Log::default();
        let frail = Probe { initialises: rank() != 2, ..log.probe("frail", 90) };
        assert_chain(Config::new().component(frail), "tuned=30 basic=0");
        assert_eq!(log.count("frail init"), 1);
    });
    let endings = program.job(RANKS, "shm").start().succeed();
    let warning = "component frail did not initialise: no luck with init";
    assert_eq!(endings[2].output.matches(warning).count(), 1, "{}", endings[2].output);
}

#[test]
fn conflicting_settings_fail_on_all_ranks_and_are_named() {
    let program = Program::plain(|| drop(allhands::blocking::init().unwrap()));
    for transport in transports() {
        for (variable, value) in
            [("ALLHANDS_COMPONENTS", "-tuned"), ("ALLHANDS_TUNE", "barrier=hypercube")]
        {
            let setting = |rank| format!("{variable}={}", if rank == 3 { value } else { "" });
            let job = program.job(5, &transport).under(|rank| vec!["env".into(), setting(rank)]);
            job.start().fail_with(&format!("ranks 0 and 3 differ on {variable}"));
        }
    }
}

#[test]
fn settings_that_mean_the_same_do_not_conflict() {
    Program::plain(|| {
        let rules = ["bcast bytes 1k+=knomial", "BCAST bytes 1024 + = knomial # ours"][rank() % 2];
        let components = ["tuned=40,basic", "Basic, tuned = 40"][rank() % 2];
        assert_chain(Config::new().tune(rules).components(components), "tuned=40 basic=0");
    })
    .passes_with([RANKS]);
}
