//! From the components' offers to one communicator's chain.

use std::cmp::Reverse;

use allhands_algorithms::{Basic, Component, Context, Offer, Stage, Team};

use super::roster::Roster;
use super::vote;
use crate::Result;
use crate::warn::warn;

/// The chain of a team of ranks that vote in `ctx`, each of which gets the same one.
pub(super) async fn by_vote(
    ctx: Context<'_>,
    roster: &Roster,
    preferred: Option<&str>,
) -> Result<Vec<Stage>> {
    let offers = roster.query(ctx.team());
    // Zero declines, so that one rank's refusal wins.
    let bid = |offer: &Option<Offer>| offer.as_ref().map_or(0, |offer| offer.priority + 1);
    let mut bids: Vec<u64> = offers.iter().map(|offer| bid(offer).into()).collect();
    vote::least(ctx, &mut bids).await?;
    let agreed = offers.into_iter().zip(bids).map(|(offer, bid)| {
        Some(Offer { priority: u32::try_from(bid).ok()?.checked_sub(1)?, ..offer? })
    });

    let mut chain = in_order(roster, agreed, preferred);
    let mut enabled = Vec::new();
    for stage in &mut chain {
        enabled.push(enable(roster, stage).await.into());
    }
    vote::least(ctx, &mut enabled).await?;
    let mut enabled = enabled.into_iter();
    chain.retain(|stage| {
        let is_enabled = enabled.next() == Some(1);
        if !is_enabled {
            tracing::info!(target: "allhands", component = stage.name, "dropped: it failed on some rank");
        }
        is_enabled
    });
    Ok(chain)
}

/// The chain that `team` gets if all of its ranks answer as this one does, and nothing fails.
pub(super) fn unopposed(roster: &Roster, team: &Team, preferred: Option<&str>) -> Vec<Stage> {
    in_order(roster, roster.query(team), preferred)
}

/// Sorts the offers of the roster's members, and drops those that no call would reach.
fn in_order(
    roster: &Roster,
    offers: impl IntoIterator<Item = Option<Offer>>,
    preferred: Option<&str>,
) -> Vec<Stage> {
    let mut chain = Vec::new();
    for (name, offer) in roster.members.iter().map(|member| member.name()).zip(offers) {
        match offer {
            Some(Offer { priority, module }) => chain.push(Stage { name, priority, module }),
            None => tracing::debug!(target: "allhands", component = name, "declined"),
        }
    }
    let is_basic = |stage: &Stage| stage.name == Basic.name();
    chain.sort_by_key(|stage| {
        (Some(stage.name) != preferred, Reverse(stage.priority), is_basic(stage), stage.name)
    });
    if let Some(basic) = chain.iter().position(is_basic) {
        chain.truncate(basic + 1);
    }
    chain
}

async fn enable(roster: &Roster, Stage { name, module, .. }: &mut Stage) -> bool {
    let failed = |error: &_| warn(format!("component {name} could not be enabled: {error}"));
    match roster.members.iter().find(|member| member.name() == *name) {
        Some(member) if member.initialise().await => {
            module.enable().await.inspect_err(failed).is_ok()
        }
        _ => false,
    }
}
