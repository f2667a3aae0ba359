//! What sends and receives share: a private call, and the calls in which a large body moves.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;

use allhands_algorithms::{CallKind, Context, Signature};
use allhands_transports::{Branch, ContextId, Fault, Operation, Rank, Scope, Tag};

use crate::call::Begun;
use crate::communicator::Seat;
use crate::ladder::Ladder;
use crate::{Communicator, Error, Result};

/// The signature that a message of `count` elements travels under.
pub(super) fn message<T>(count: usize) -> Signature {
    Signature::new(CallKind::Send).of::<T>().count(count)
}

/// One send or receive. Dropping it withdraws the message, or leaves it for the next receive.
pub(super) struct Errand {
    pub(super) call: Begun,
    pub(super) world: Communicator,
    pub(super) signature: Signature,
    /// The rank of the job at the other end, unless any will do.
    pub(super) peer: Option<Rank>,
    deadline: Option<Instant>,
}

impl Errand {
    pub(super) fn begin(
        world: &Communicator,
        signature: Signature,
        peer: Option<usize>,
    ) -> Result<Self> {
        world.scope.extra.check_key()?;
        let in_job = |peer| {
            world.scope.group().get(peer).ok_or_else(|| {
                let (call, last) = (signature.kind(), world.size() - 1);
                Error::invalid(format!("{call}: peer {peer} is out of range: expected 0 to {last}"))
            })
        };
        let (peer, deadline) = (peer.map(in_job).transpose()?, world.deadline());
        let ticket = world.scope.begin_private(signature.pack(), deadline, peer.is_none());
        let call = Begun { ticket, signature };
        Ok(Self { call, world: world.clone(), signature, peer, deadline })
    }

    pub(super) fn error(&self, fault: Fault) -> Error {
        self.call.state().error(fault)
    }

    /// Waits for `poll`, reading the links meanwhile.
    pub(super) async fn wait<T>(
        &self,
        mut poll: impl FnMut(Operation<'_>, Branch<'_>) -> Poll<Result<T, Box<Fault>>>,
    ) -> Result<T> {
        let state = self.call.state();
        let waiting = poll_fn(|cx| poll(state.operation(), state.branch(cx.waker())));
        Ladder::new(&self.call, &state, pin!(waiting)).await.map_err(|fault| state.error(**fault))
    }

    /// Moves a body by `transfer`, as the one call of `context`, which `peer` makes under the same
    /// `tag`. Returns `false` if the peer gave up or was lost, which the mail then explains.
    ///
    /// The future is large, so callers box it to spare small messages the moving of it.
    pub(super) async fn move_body(
        &self,
        context: ContextId,
        tag: Tag,
        peer: usize,
        transfer: impl AsyncFnOnce(Context<'_>) -> Result<()>,
    ) -> Result<bool> {
        // Only the peer hears of this call, yet warnings give it its number in the communicator.
        let (members, own) = (self.world.scope.group(), self.world.rank());
        let pair = (0..=peer).filter_map(|at| members.get(if at == peer { peer } else { own }));
        let (shared, seat) =
            (self.world.engine().shared.clone(), Seat::new(self.world.home().clone()));
        let Ok(scope) = Scope::open(shared, context, pair.collect(), seat) else {
            return Ok(false);
        };
        let body = Begun { ticket: scope.begin(tag, self.deadline), signature: self.signature };
        let state = body.state();
        // Any failure reaches the peer as a cancellation, when `body` is dropped.
        let outcome = Ladder::new(&body, &state, pin!(transfer(state.context()))).await;
        match outcome.map_err(|error| *error) {
            Ok(()) => body.end(None),
            Err(Error::Cancelled { .. } | Error::PeerLost { .. }) => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}
