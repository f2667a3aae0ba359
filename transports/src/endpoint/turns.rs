//! Ranks that outnumber their cores take turns on them.
//!
//! A switch costs far more than a small call does, and leaves the code cold. So a call that is alone
//! gives up its core straight from its receive, and only if another rank there can get on meanwhile.

use std::time::Instant;

use super::Endpoint;
use super::call::CallKey;
use super::lock::Held;
use crate::{CallId, Rank, Turn};

/// How many brief waits for a rank on another core last about as long as two switches there.
const BRIEF_WAITS: u32 = 4;
/// How many calls go without after one has waited in vain. It may have been holding up its own sends.
pub(super) const RESPITE: u64 = 32;

/// The core that a call is running on. It makes the system calls and reads the clock.
pub trait Core: Sync {
    /// Its number, if a call may go on waiting without a pause. This sets `since` when one starts to.
    fn may_wait(&self, since: &mut Option<Instant>) -> Option<u32>;

    /// Lets another thread have it.
    fn give_up(&self);
}

pub(super) struct Turns {
    core: &'static dyn Core,
    /// The call that last waited for its turn, and when it first did.
    last: (CallId, Option<Instant>),
    /// No call waits in this way until so many have begun.
    resumes_at: u64,
}

impl Endpoint {
    /// Lets a receive give up its `core` a few times before it returns `Pending`.
    pub fn take_turns(&mut self, core: &'static dyn Core) {
        self.waiting.turns = Some(Turns { core, last: Default::default(), resumes_at: 0 });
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
    let (call, calls) = (&endpoint.calls[key.0], endpoint.calls_begun);
    let (id, is_alone) = (call.id, endpoint.calls.len() == 1 && call.waits.is_empty());
    let turns =
        endpoint.waiting.turns.as_mut().filter(|turns| is_alone && calls >= turns.resumes_at)?;
    if turns.last.0 != id {
        turns.last = (id, None);
    }
    let Some(number) = turns.core.may_wait(&mut turns.last.1) else {
        // A call that was not allowed to start waiting has shown nothing.
        turns.resumes_at = calls + turns.last.1.map_or(0, |_| RESPITE);
        return None;
    };
    let (core, own) = (turns.core, Turn { core: number, calls: calls as u32 });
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
