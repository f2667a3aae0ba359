//! Opening the links of a job, and saying briefly which kind each pair of ranks got.

use std::collections::{BTreeMap, BTreeSet};

use allhands::component::Team;
use allhands::{Communicator, Error, LinkKind, Result, Signature};
use futures::future::try_join_all;

use super::calls::host_count;

/// A larger job checks only the pairs that share a host or are a power of two apart.
const ALL_PAIRS_UP_TO: usize = 256;
/// The most groups of ranks that are listed for one kind of link.
const MAX_GROUPS: usize = 16;

/// For each kind of link, each rank's peers over it.
type Links = BTreeMap<LinkKind, BTreeMap<usize, BTreeSet<usize>>>;

/// Trades a message over each link. Rank 0 gets the result.
pub(super) async fn check(world: &Communicator) -> Result<Links> {
    let (rank, hosts) = (world.rank(), world.team().hosts().collect::<Vec<_>>());
    let is_checked = |&peer: &usize| {
        hosts.len() <= ALL_PAIRS_UP_TO
            || hosts[peer] == hosts[rank]
            || peer.abs_diff(rank).is_power_of_two()
    };
    let peers: Vec<_> = (0..world.size()).filter(|&peer| peer != rank).filter(is_checked).collect();
    let greetings = world.collective(Signature::custom("check_links"), async |ctx| {
        let greet = async |&peer: &usize| {
            let mut heard = [0; 2];
            ctx.sendrecv(peer, &[rank, peer], peer, &mut heard).await?;
            let garbled = || Error::other(format!("rank {peer}'s message came as {heard:?}"));
            (heard == [peer, rank]).then_some(()).ok_or_else(garbled)
        };
        try_join_all(peers.iter().map(greet)).await
    });
    greetings.await?;

    let mut mine = Vec::new();
    for traffic in world.stats().peers {
        if peers.binary_search(&traffic.rank).is_ok() {
            mine.push([traffic.rank, traffic.link as usize]);
        }
    }
    let mut links = Links::new();
    for (rank, part) in world.gatherv(&mine, 0).await?.iter().enumerate() {
        for kind in LinkKind::ALL {
            for &[peer, _] in part.iter().filter(|[_, number]| *number == kind as usize) {
                links.entry(kind).or_default().entry(rank).or_default().insert(peer);
            }
        }
    }
    Ok(links)
}

/// The pairs of the slowest kind are not listed, as they are all that are left.
pub(super) fn report(team: &Team, links: &Links) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut checked = 0;
    for (at, (kind, peers)) in links.iter().enumerate() {
        let pairs = peers.values().map(BTreeSet::len).sum::<usize>() / 2;
        checked += pairs;
        let which = match links.len() - at {
            1 if at == 0 => "all".into(),
            1 => "all others".into(),
            _ => groups(peers),
        };
        rows.push(vec![kind.name().into(), count(pairs, "pair"), which]);
    }
    let (ranks, hosts) = (team.size(), count(host_count(team), "host"));
    let all = count(ranks * (ranks - 1) / 2, "pair");
    rows.insert(0, vec![format!("{ranks} ranks on {hosts}: checked {checked} of {all}")]);
    rows
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Reads as `among 0-3; 4-5 with 6-7`.
fn groups(peers: &BTreeMap<usize, BTreeSet<usize>>) -> String {
    let circle = |rank: usize| peers.get(&rank).map(|peers| peers | &BTreeSet::from([rank]));
    let mut left = peers.clone();
    let mut groups = Vec::new();
    while let Some((rank, theirs)) = left.pop_first() {
        let own = circle(rank);
        if theirs.iter().all(|&peer| circle(peer) == own) {
            left.retain(|other, _| !theirs.contains(other));
            groups.push(format!("among {}", runs(own.into_iter().flatten())));
        } else if theirs.last() > Some(&rank) {
            let alike = peers.iter().filter(|(_, peers)| **peers == theirs).map(|(&rank, _)| rank);
            groups.push(format!("{} with {}", runs(alike), runs(theirs.iter().copied())));
            left.retain(|_, peers| *peers != theirs);
        }
    }
    if groups.len() > MAX_GROUPS {
        let more = groups.split_off(MAX_GROUPS).len();
        groups.push(format!("and {more} more"));
    }
    groups.join("; ")
}

/// Writes rising numbers as `0-3,8`.
fn runs(ranks: impl Iterator<Item = usize>) -> String {
    let ranks: Vec<_> = ranks.collect();
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grouped(ranks: usize, are_linked: fn(usize, usize) -> bool) -> String {
        let peers = |a| (0..ranks).filter(|&b| a != b && are_linked(a, b)).collect();
        groups(&(0..ranks).map(|rank| (rank, peers(rank))).collect())
    }

    #[test]
    fn ranks_with_the_same_peers_are_named_together() {
        assert_eq!(grouped(8, |a, b| a / 4 == b / 4), "among 0-3; among 4-7");
        assert_eq!(grouped(6, |a, b| a % 2 == b % 2), "among 0,2,4; among 1,3,5");
        assert_eq!(grouped(8, |a, b| a / 4 != b / 4), "0-3 with 4-7");
        assert!(grouped(256, |a, b| a / 8 == b / 8).ends_with("among 120-127; and 16 more"));
    }
}
