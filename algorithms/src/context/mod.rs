//! What an algorithm works with: its ranks, and the primitives.

mod both;
mod collect;
mod one_way;
mod own_work;
mod reduce;
mod round_trip;
mod state;
mod transfer;
mod trigger;

pub use self::both::both;
pub use self::reduce::Operand;
pub use self::state::CallState;
pub use self::trigger::{Counted, Counter, Trigger, Triggered};
use crate::{Call, CallKind, Error, Recycled, Result, Shape, Team};

/// One rank's part in one collective call.
///
/// An algorithm is an `async fn` over a context. Its primitives are futures that do nothing until
/// polled, and they compose with `join` and its kin. Messages between two ranks match in the order
/// in which their sends and receives are first polled, separately for each [`step`](Self::step).
/// Dropping a transfer that has begun fails the call.
///
/// A closure that is lent bytes runs while the rank's links are locked, so it must be brief and
/// must not call into allhands.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    // Two scalars travel in registers, and every primitive is given a context.
    state: &'a CallState<'a>,
    step: usize,
}

/// A call as some of its ranks see it, from [`Context::within`].
pub struct View<'a> {
    state: CallState<'a>,
    step: usize,
}

impl View<'_> {
    /// The context of those ranks.
    #[inline]
    pub fn context(&self) -> Context<'_> {
        Context { state: &self.state, step: self.step }
    }
}

impl<'a> Context<'a> {
    /// This rank's number.
    #[inline]
    pub fn rank(self) -> usize {
        self.team().rank()
    }

    /// How many ranks take part.
    #[inline]
    pub fn size(self) -> usize {
        self.team().size()
    }

    /// The ranks that take part.
    #[inline]
    pub fn team(self) -> &'a Team {
        self.state.team
    }

    /// Whether all of the communicator's ranks take part, in its own numbering.
    #[inline]
    pub fn is_whole(self) -> bool {
        self.state.whole.is_none()
    }

    /// The same call, among some of its ranks.
    #[must_use]
    pub fn within(self, team: &'a Team) -> View<'a> {
        View { state: self.state.narrowed(team), step: self.step }
    }

    /// The same call, with messages that match only those of the same `step`. Transfers need steps
    /// only if two ranks may start them in different orders. Steps count modulo 65,536.
    #[inline]
    #[must_use]
    pub fn step(self, step: usize) -> Self {
        Self { step, ..self }
    }

    /// Runs a whole collective as a part of this call, by whichever module serves it.
    #[inline(always)]
    pub fn run(self, call: Call<'a>) -> Recycled<'a> {
        self.state.chain.run(self, call)
    }

    /// Whether a call of this `kind` with uneven blocks, whose lengths are not known yet, would be
    /// served by its `direct` algorithm.
    #[inline(always)]
    pub fn goes_direct(self, kind: CallKind) -> bool {
        let shape = Shape { even: false, ..self.shape(kind, 0) };
        self.state.chain.algorithm_for(&shape).is_some_and(|chosen| chosen.name == "direct")
    }

    /// The shape of a call here, with a commutative operator and even blocks.
    #[inline(always)]
    pub(crate) fn shape(self, kind: CallKind, bytes: usize) -> Shape {
        Shape {
            crowded: self.team().is_crowded(),
            whole: self.is_whole(),
            ..Shape::new(kind, bytes, self.size(), self.team().link())
        }
    }

    /// Checks that `rank`, which the caller knows as its `role`, is one of the context's.
    ///
    /// # Errors
    /// [`InvalidArgument`](Error::InvalidArgument) if it is not.
    #[inline]
    pub fn check_rank(self, role: &str, rank: usize) -> Result<()> {
        if rank < self.size() { Ok(()) } else { Err(self.out_of_range(role, rank)) }
    }

    #[cold]
    fn out_of_range(self, role: &str, rank: usize) -> Error {
        let (call, last) = (self.state.signature.kind(), self.size() - 1);
        Error::invalid(format!("{call}: {role} {rank} is out of range: expected 0 to {last}"))
    }
}
