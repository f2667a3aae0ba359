//! Ranks that outnumber their cores take turns on them.
//!
//! A switch costs far more than a small call does, and leaves the code cold. So a call that is alone
//! gives up its core straight from its receive, and only if another rank there can get on meanwhile.

use std::time::Instant;

use super::Endpoint;
use super::call::CallKey;
use super::lock::Held;
use crate::{Rank, Turn};

/// How many brief waits for a rank on another core last about as long as two switches there.
const BRIEF_WAITS: u32 = 4;

/// The core that a call is running on. It makes the system calls and reads the clock.
pub trait Core: Sync {
    /// Its number, if a call that first asked this at `since` may wait longer without pausing.
    fn may_wait(&self, since: &mut Option<Instant>) -> Option<u32>;

    /// Lets another thread have it.
    fn give_up(&self);
}

pub(super) struct Turns {
    core: &'static dyn Core,
    /// How many calls had begun when one last waited for its turn, and when that one first did.
    last: (u64, Option<Instant>),
}

impl Endpoint {
    /// Lets a receive give up its `core` a few times before it returns `Pending`.
    pub fn take_turns(&mut self, core: &'static dyn Core) {
        self.waiting.turns = Some(Turns { core, last: (0, None) });
    }

    /// Whether the core is best kept: `awaited` is on another, and no rank on this one is behind.
    pub(super) fn should_keep_core(&mut self, own: Turn, awaited: Rank) -> bool {
        let mut should_keep = true;
        self.peers.for_each_link(|peer, link| {
            should_keep &= match link.trade_turns(own) {
                Some(theirs) if theirs.core != own.core => true,
                theirs => peer != awaited && !theirs.is_some_and(|theirs| theirs.is_behind(own)),
            };
        });
        should_keep
    }
}

/// Waits a moment for a frame from `peer`. It is `None` if the call must wait in the ordinary way.
pub(super) fn await_turn(mut endpoint: Held<'_, Endpoint>, key: CallKey, peer: Rank) -> Option<()> {
    if endpoint.calls.len() > 1 || !endpoint.calls[key.0].waits.is_empty() {
        return None;
    }
    let calls = endpoint.calls_begun;
    let Turns { core, last } = endpoint.waiting.turns.as_mut()?;
    if last.0 != calls {
        *last = (calls, None);
    }
    let (core, own) = (*core, Turn { core: core.may_wait(&mut last.1)?, calls: calls as u32 });
    let has_come = endpoint.should_keep_core(own, peer) && {
        let link = endpoint.peers.get(peer).link.as_mut()?;
        (0..BRIEF_WAITS).any(|_| link.await_briefly())
    };
    drop(endpoint);
    if !has_come {
        core.give_up();
    }
    Some(())
}
