//! How a communicator's ranks are spread over hosts.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::Team;

/// The hosts of a team, as one of its ranks sees them.
///
/// A host's *head* speaks for it to other hosts. *Rail* n is the n-th rank of every host.
pub(super) struct Layout {
    /// The ranks of each host, with the hosts in the order of their first ranks.
    pub(super) hosts: Vec<Vec<usize>>,
    /// Whether each host's ranks are an unbroken run.
    pub(super) is_in_rank_order: bool,
    /// The ranks of this host.
    pub(super) local: Team,
    /// How many rails there are: as many as the smallest host has ranks.
    pub(super) rails: usize,
    /// This rank's rail, if it is on one.
    pub(super) rail: Option<Team>,
}

/// The heads of a call that has a root: the root on its own host, and the first rank elsewhere.
pub(super) struct Heads<'a> {
    /// This host's, as a rank of the host.
    pub(super) local: usize,
    /// All of them, if this rank is one.
    pub(super) team: Option<Cow<'a, Team>>,
    /// The root, as one of them.
    pub(super) root: usize,
}

impl Layout {
    /// `None` if there is one host, or one rank on each.
    pub(super) fn of(team: &Team) -> Option<Self> {
        let (mut hosts, mut numbers) = (Vec::<Vec<usize>>::new(), HashMap::new());
        let (placed, mut ranks, mut runs) = (team.hosts().collect::<Vec<_>>(), 0.., 0);
        for run in placed.chunk_by(u32::eq) {
            let number = *numbers.entry(run[0]).or_insert(hosts.len());
            hosts.resize_with(numbers.len(), Vec::new);
            hosts[number].extend(ranks.by_ref().take(run.len()));
            runs += 1;
        }
        if hosts.len() == 1 || hosts.len() == team.size() {
            return None;
        }
        let local = team.select(&hosts[numbers[&placed[team.rank()]]])?;
        let rails = hosts.iter().map(Vec::len).min()?;
        let rail: Option<Vec<_>> =
            hosts.iter().map(|host| host.get(local.rank()).copied()).collect();
        let rail = rail.and_then(|rail| team.select(&rail));
        Some(Self { is_in_rank_order: runs == hosts.len(), hosts, local, rails, rail })
    }

    /// The first rank of every host, if this rank is one.
    pub(super) fn firsts(&self) -> Option<&Team> {
        self.rail.as_ref().filter(|_| self.local.rank() == 0)
    }

    /// The heads of a call of `team` at `root`.
    pub(super) fn heads(&self, team: &Team, root: usize) -> Heads<'_> {
        let find = |(host, ranks): (usize, &Vec<_>)| Some((host, ranks.binary_search(&root).ok()?));
        let (host, place) = self.hosts.iter().enumerate().find_map(find).unwrap_or_default();
        let local = if self.hosts[host].binary_search(&team.rank()).is_ok() { place } else { 0 };
        let team = if place == 0 || self.local.rank() != local {
            self.firsts().filter(|_| local == 0).map(Cow::Borrowed)
        } else {
            let mut heads: Vec<_> = self.hosts.iter().map(|ranks| ranks[0]).collect();
            heads[host] = root;
            team.select(&heads).map(Cow::Owned)
        };
        Heads { local, team, root: host }
    }
}
