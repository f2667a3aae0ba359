use allhands_transports::LinkKind::{self, Shm, Tcp};
use proptest::prelude::*;

use super::*;
use crate::Placement;

const HALVING: &str = "reduce_scatter_allgather";
const DOUBLING: &str = "recursive_doubling";

fn read(text: &str) -> String {
    text.parse::<Rules>().unwrap().to_string()
}

fn module(rules: &str, shape: &Shape) -> Box<dyn Module> {
    let Shape { ranks, link, crowded, .. } = *shape;
    let hosts = vec![0; ranks].into();
    let placement =
        Placement { hosts, within_hosts: link, between_hosts: link, crowded, segment: 64 };
    Tuned::new(&rules.parse().unwrap()).query(&Team::world(0, placement)).unwrap().module
}

/// The algorithm for `shape`, which must be the same whether its ranks are all or only some.
fn choice(rules: &str, shape: Shape) -> &'static str {
    let whole = module(rules, &shape).plan(&shape).unwrap().name();
    let larger = module(rules, &Shape { ranks: shape.ranks + 1, link: LinkKind::Sim, ..shape });
    assert_eq!(larger.plan(&Shape { whole: false, ..shape }).unwrap().name(), whole);
    whole
}

fn allreduce(bytes: usize, ranks: usize, link: LinkKind) -> Shape {
    Shape::new(CallKind::Allreduce, bytes, ranks, link)
}

#[test]
fn the_built_in_rules_read_back_as_they_are_shown() {
    assert!(!BUILT_IN.0.is_empty());
    assert_eq!(read(&BUILT_IN.to_string()), BUILT_IN.to_string());
}

#[test]
fn a_rule_matches_only_within_all_of_its_conditions() {
    let rules = format!(
        "allreduce bytes 8-1k ranks 3-8 pow2 link shm|verbs uncrowded = {HALVING}, allreduce={DOUBLING}"
    );
    for inside in [allreduce(8, 4, Shm), allreduce(1024, 8, LinkKind::Verbs)] {
        assert_eq!(choice(&rules, inside), HALVING, "{inside:?}");
    }
    for outside in [
        allreduce(7, 4, Shm),
        allreduce(1025, 4, Shm),
        allreduce(8, 2, Shm),
        allreduce(8, 16, Shm),
        allreduce(8, 6, Shm),
        allreduce(8, 4, Tcp),
        Shape { crowded: true, ..allreduce(8, 4, Shm) },
    ] {
        assert_eq!(choice(&rules, outside), DOUBLING, "{outside:?}");
    }
}

#[test]
fn the_built_in_rules_serve_what_the_users_leave() {
    let rules = format!("allreduce bytes 1G+ = {DOUBLING}");
    assert_eq!(choice(&rules, allreduce(1 << 30, 4, Shm)), DOUBLING);
    let large = allreduce(1 << 29, 4, Shm);
    assert_eq!(choice(&rules, large), choice("", large));
    assert_ne!(choice("", large), DOUBLING);
}

#[test]
fn spelling_does_not_change_the_meaning() {
    let plain = "barrier ranks 9+ link shm|tcp crowded = hypercube, bcast bytes 1k-2M = knomial";
    for text in [
        plain,
        "barrier crowded link tcp|shm ranks 9+=hypercube;bcast bytes 1024-2048k=knomial;",
        "\u{feff}# Ours, by hand\r\n\r\nBARRIER Ranks 9 + Link SHM | TCP Crowded = Hypercube # a=b\r\n\
         \tBcast\tbytes 1 KiB - 2 MB\u{a0}=  knomial \r\n",
        "# old Mac\rbarrier ranks 9+ link shm|tcp crowded = hypercube\rbcast bytes 1K-2m = knomial",
    ] {
        assert_eq!(read(text), plain, "{text:?}");
    }
}

#[test]
fn a_mistake_is_reported_with_its_line_and_what_was_expected() {
    for (rule, expected, found) in [
        ("allredoos = ring", "a collective (barrier, bcast, ", "allredoos"),
        ("= ring", "a collective (", ""),
        ("barrier = ring", "an algorithm of barrier (hypercube, dissemination", "ring"),
        ("barrier hypercube", "a rule such as", "barrier hypercube"),
        ("bcast bytes=8 = knomial", "a rule such as", "bcast bytes=8 = knomial"),
        ("bcast size 8 = knomial", "a condition (bytes, ranks, ", "size"),
        ("bcast bytes 2k-1k = knomial", "bytes such as", "2k-1k"),
        ("bcast bytes 1.5M = knomial", "bytes such as", "1.5m"),
        ("bcast bytes = knomial", "bytes such as", ""),
        ("bcast ranks 2 4 = knomial", "ranks such as", "2 4"),
        ("bcast link udp = knomial", "a link (local, shm, verbs, tcp, sim)", "udp"),
        ("bcast crowded no = knomial", "a condition or `=` after `crowded`", "no"),
        ("bcast crowded uncrowded=knomial", "each condition", "bcast crowded uncrowded=knomial"),
    ] {
        let mistake = format!("# one\r\nbcast=knomial\r\n\r\n{rule}").parse::<Rules>().unwrap_err();
        assert!(mistake.starts_with(expected), "{mistake}");
        assert!(mistake.ends_with(&format!(", not {found:?} on line 4")), "{mistake}");
    }
}

proptest! {
    #[test]
    fn any_text_is_refused_or_reads_back_as_it_is_shown(
        text in r"bcast( (bytes|ranks|link|pow2|crowded|tcp|[0-9]{1,21}[kMT]?[-+]?[0-9]{0,3}|\PC)){0,4} ?= knomial"
    ) {
        if let Ok(rules) = text.parse::<Rules>() {
            prop_assert_eq!(read(&rules.to_string()), rules.to_string());
        }
    }
}
