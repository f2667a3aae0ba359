//! The environment that the manifest in the docs gives its pods.

use crate::support::hosts::Hosts;
use crate::{assert_sums, launch, words};

const MANIFEST: &str = include_str!("../../docs/indexed-job.yaml");

/// The first value of `key` after the text `after`.
fn lookup(after: &str, key: &str) -> &'static str {
    let (_, rest) = MANIFEST.split_once(after).unwrap();
    let (_, rest) = rest.split_once(&format!("{key}: ")).unwrap();
    rest.lines().next().unwrap().trim_matches('"')
}

#[test]
#[ignore = "needs root"]
fn the_manifests_pods_find_each_other_once_dns_is_up() {
    let pods: usize = lookup("kind: Job", "completions").parse().unwrap();
    assert_eq!(lookup("kind: Job", "parallelism"), pods.to_string());
    let (job, subdomain) = (lookup("kind: Job", "name"), lookup("kind: Job", "subdomain"));
    assert_eq!(lookup("kind: Service", "name"), subdomain);

    let hosts = Hosts::new(pods);
    let record = format!("echo {} {job}-0.{subdomain} >>/etc/hosts", Hosts::address(0));
    let pod = |index| {
        hosts.shell(index, &format!("hostname {job}-{index}"));
        [hosts.prefix(index), words(&format!("env JOB_COMPLETION_INDEX={index}"))].concat()
    };
    let given = ["ALLHANDS_SIZE", "ALLHANDS_RENDEZVOUS"];
    let job =
        given.iter().fold(launch(pods, pod), |job, name| job.env(name, lookup(name, "value")));
    let job = job.env("ALLHANDS_SECRET", lookup("ALLHANDS_SECRET", "key"));

    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_secs(1));
            (0..pods).for_each(|pod| drop(hosts.shell(pod, &record)));
        });
        assert_sums(job, pods);
    });
}
