//! What the ranks of a job settle once, at start-up.

use std::hash::Hash;

use allhands_algorithms::Context;
use allhands_transports::{ContextId, MAX_RANKS};

use super::roster::{MAX_COMPONENTS, Roster};
use super::vote;
use crate::config::Settings;
use crate::{Error, Result};

/// The most characters of a setting that an error shows.
const LONGEST_QUOTE: usize = 200;

/// The outcome, which is the same on all ranks.
pub(crate) struct Terms {
    /// The components that every rank has.
    pub(crate) roster: Roster,
    /// Whether any rank is short of cores.
    pub(crate) crowded: bool,
}

impl Terms {
    /// Takes one allreduce, unless ranks have different components.
    pub(crate) async fn agree(ctx: Context<'_>, settings: &Settings, own: &Roster) -> Result<Self> {
        let musts = [
            ("the version of allhands", env!("CARGO_PKG_VERSION").to_owned()),
            ("ALLHANDS_COMPONENTS", settings.components.to_string()),
            ("ALLHANDS_TUNE", settings.tune.to_string()),
        ];
        let names: Vec<_> = own.members.iter().map(|member| digest(member.name())).collect();
        let claim = |digest| Claim::new(digest, ctx.rank());
        let mut ballot = Ballot {
            musts: musts.each_ref().map(|(_, value)| claim(digest(value))),
            names: claim(digest(&names)),
            has_room: (!ctx.team().is_crowded()).into(),
        };
        vote::least(ctx, bytemuck::cast_slice_mut(std::slice::from_mut(&mut ballot))).await?;

        for ((setting, value), claim) in musts.iter().zip(ballot.musts) {
            if let Some([one, other]) = claim.dissenters() {
                let more = if value.len() > LONGEST_QUOTE { "..." } else { "" };
                return Err(Error::invalid(format!(
                    "ranks {one} and {other} differ on {setting}, which must be the same on all \
                     ranks; on rank {} it is \"{value:.LONGEST_QUOTE$}{more}\"",
                    ctx.rank()
                )));
            }
        }
        let mut roster = own.clone();
        if ballot.names.dissenters().is_some() {
            let common = common(ctx, &names).await?;
            roster.members.retain(|member| {
                let is_common = common.contains(&digest(member.name()));
                if !is_common {
                    tracing::info!(target: "allhands", component = member.name(), "dropped: some rank lacks it");
                }
                is_common
            });
        }
        Ok(Self { roster, crowded: ballot.has_room == 0 })
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Ballot {
    /// The settings that must be equal for ranks to choose the same algorithms.
    musts: [Claim; 3],
    names: Claim,
    has_room: u64,
}

/// A digest and its complement, each above the claimant's rank. Over all ranks, the least of the two
/// words give the lowest digest and the highest, each with a rank that claimed it.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Claim([u64; 2]);

impl Claim {
    const RANK: u64 = MAX_RANKS.next_power_of_two() as u64 - 1;

    fn new(digest: u64, rank: usize) -> Self {
        Self([digest, !digest].map(|word| word & !Self::RANK | rank as u64))
    }

    /// Two ranks whose digests differ. If none do, rank 0 has won both words.
    fn dissenters(self) -> Option<[u64; 2]> {
        let [one, other] = self.0.map(|word| word & Self::RANK);
        (one != other).then_some([one.min(other), one.max(other)])
    }
}

/// The `names` that all ranks have. Rank 0 lists its own, and each rank strikes out what it lacks.
async fn common(ctx: Context<'_>, names: &[u64]) -> Result<[u64; MAX_COMPONENTS]> {
    let mut listed = [u64::MAX; MAX_COMPONENTS];
    if ctx.rank() == 0 {
        listed[..names.len()].copy_from_slice(names);
    }
    vote::least(ctx, &mut listed).await?;
    let mut kept = listed.map(|name| if names.contains(&name) { name } else { 0 });
    vote::least(ctx, &mut kept).await?;
    Ok(kept)
}

/// A hash that is the same in every process.
fn digest(value: impl Hash) -> u64 {
    ContextId::WORLD.child(value).0[0]
}
