//! The engine's side of the endpoint: the links that no call is reading.

use std::task::Waker;

use super::Endpoint;
use super::peer::Parting;
use crate::{Fault, Rank};

/// After this many signals that woke no sleeper, polling is cheaper than being signalled.
const FUTILE_LIMIT: u32 = 4;

/// What the engine should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attention {
    /// A link has more to read: come back at once.
    Busy,
    /// Every link is armed: wait for a signal.
    Listen,
    /// Calls are reading the links, and a signal would only take a core from them. Wait for a timer.
    Nap,
    /// As `Nap`, but for longer, since calls are reading every link and none relies on another.
    LongNap,
    /// As `Nap`, but for the shortest time, since other calls are asleep.
    BriefNap,
}

impl Endpoint {
    /// The peers that calls have asked for since the last time. The next to do so wakes `engine`.
    pub fn take_wanted(&mut self, engine: &Waker) -> Vec<Rank> {
        self.waiting.engine = Some(engine.clone());
        std::mem::take(&mut self.peers.wanted)
    }

    /// Serves the links that were `signalled`, or `all` links but those that calls are reading, and
    /// says what to do next. Naps are advised only if `may_nap`.
    pub fn serve(
        &mut self,
        signalled: &[Rank],
        all: bool,
        may_nap: bool,
        engine: &Waker,
    ) -> Attention {
        let is_needed = self.waiting.has_sleepers() || !(self.waiting.active && may_nap);
        let (mut more, mut is_calm) = (false, all && !self.waiting.has_followers());
        for rank in self.peers.linked.clone() {
            let peer = self.peers.get(rank);
            if all || !peer.watched || signalled.binary_search(&rank).is_ok() {
                peer.link.iter_mut().for_each(|link| link.notice());
                peer.unread = true;
            }
            let is_neglected = all && !std::mem::take(&mut peer.attended);
            is_calm &= !is_neglected;
            if peer.unread && (is_needed || is_neglected) {
                more |= self.read(rank);
            }
        }

        let waiting = &mut self.waiting;
        let useful = std::mem::take(&mut waiting.sleepers_changed);
        waiting.futile_signals = if useful { 0 } else { waiting.futile_signals.saturating_add(1) };
        let is_active = std::mem::take(&mut waiting.active) && may_nap;
        let nap = match waiting.sleepers {
            0 if is_active && is_calm => Some(Attention::LongNap),
            0 if is_active => Some(Attention::Nap),
            _ if is_active && waiting.futile_signals >= FUTILE_LIMIT => Some(Attention::BriefNap),
            _ => None,
        };
        waiting.engine_listens = nap.is_none();
        if let Some(nap) = nap {
            return nap;
        }
        for rank in self.peers.linked.clone() {
            if self.peers.get(rank).link.as_mut().is_some_and(|link| !link.arm(engine)) {
                self.read(rank);
                more = true;
            }
        }
        if more { Attention::Busy } else { Attention::Listen }
    }

    fn read(&mut self, rank: Rank) -> bool {
        self.flush(rank);
        let more = self.drain(rank, None);
        self.peers.get(rank).unread = more;
        more
    }

    /// Notes whether the engine's next review is so far off that a call which needs it must wake it.
    pub fn set_dozing(&mut self, is_dozing: bool) {
        self.waiting.engine_dozes = is_dozing;
    }

    /// Whether the engine was set to doze, and no call has needed it since.
    pub fn is_dozing(&self) -> bool {
        self.waiting.engine_dozes
    }

    /// Fails all calls, present and future, that need a peer, and hands over the links.
    pub fn leave(&mut self, reason: &str) -> Vec<Parting> {
        let links = self.peers.leave(&Fault::lost(self.rank, reason));
        for key in self.calls.iter().map(|(key, _)| key).collect::<Vec<_>>() {
            self.stir(super::CallKey(key));
        }
        links
    }
}
