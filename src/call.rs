//! A call, from taking its place in the order to its end.

use std::fmt;
use std::mem::ManuallyDrop;
use std::pin::{Pin, pin};
use std::task::{self, Poll};

use allhands_algorithms::{CallState, Context, Recycled, Signature};
use allhands_transports::{ContextId, Operation, Ticket};
use pin_project::pin_project;
use tracing::{Span, field};

use crate::communicator::Seat;
use crate::ladder::{Ladder, Pace};
use crate::{Error, Result};

/// The future of a collective call, which borrows its buffers for `'a`.
///
/// The call has its place in the communicator's order already, but moves data only while this is
/// polled, so several are joined or awaited in the order that they were made.
///
/// # Errors
/// Any collective may fail with one of these, each of which names the call and a rank:
///
/// | Error | Cause |
/// |---|---|
/// | [`PeerLost`](Error::PeerLost) | a rank that the call needs has died or left |
/// | [`Mismatch`](Error::Mismatch) | ranks differ on the collective, type, count, operator or root |
/// | [`Cancelled`](Error::Cancelled) | a rank dropped its future, or had a bad argument |
/// | [`Timeout`](Error::Timeout) | a rank is late or frozen |
///
/// # Cancel safety
/// Dropping this fails the one call with [`Error::Cancelled`] on the ranks that still needed this
/// one. The communicator stays usable, and the output holds valid but unspecified values.
#[pin_project]
#[must_use = "dropping a collective cancels it"]
pub struct Collective<'a, T = ()> {
    #[pin]
    future: Recycled<'a, T>,
}

impl<'a, T> Collective<'a, T> {
    #[inline(always)]
    pub(crate) fn new<E: Into<Box<Error>>>(
        future: impl Future<Output = Result<T, E>> + Send + 'a,
    ) -> Self {
        // With no drop to arrange on unwinding, the compiler does not build the future twice.
        let future = ManuallyDrop::new(future);
        Self { future: Recycled::new(|| ManuallyDrop::into_inner(future)) }
    }
}

impl<T> Future for Collective<'_, T> {
    type Output = Result<T>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<T>> {
        self.project().future.poll(cx)
    }
}

impl<T> fmt::Debug for Collective<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collective").finish_non_exhaustive()
    }
}

/// A call that has begun. It is cancelled if it is dropped before it has ended.
pub(crate) struct Begun {
    pub(crate) ticket: Ticket<Seat>,
    pub(crate) signature: Signature,
}

impl Begun {
    #[inline]
    fn seat(&self) -> &Seat {
        &self.ticket.order().extra
    }

    #[inline]
    pub(crate) fn operation(&self) -> Operation<'_> {
        self.ticket.operation()
    }

    /// A context that all ranks derive from this call, and from no other.
    pub(crate) fn child_context(&self) -> ContextId {
        let call = self.ticket.id();
        call.context.child(("call", call.sequence))
    }

    #[inline]
    pub(crate) fn state(&self) -> CallState<'_> {
        let home = &self.seat().home;
        CallState::new(self.operation(), &self.signature, &home.team, &home.chain)
    }

    /// Fails if the order was made from a key that could not be used.
    #[inline]
    pub(crate) fn check_key(&self) -> Result<()> {
        self.seat().check_key()
    }

    /// Carries out the call as `body`.
    #[inline(always)]
    #[allow(clippy::manual_async_fn, reason = "an `async fn` would copy its arguments")]
    pub(crate) fn run<T>(
        self,
        body: impl AsyncFnOnce(Context<'_>) -> Result<T>,
    ) -> impl Future<Output = Result<T, Box<Error>>> {
        async move {
            self.check_key()?;
            let outcome = {
                let state = self.state();
                let body = pin!(body(state.context()));
                Ladder::new(&self, &state, body).await
            };
            self.end(outcome.as_ref().err().map(Box::as_ref));
            outcome
        }
    }

    pub(crate) fn pace(&self) -> Pace {
        self.seat().home.engine.pace
    }

    /// The call's span, if it is traced.
    pub(crate) fn span(&self) -> Option<Span> {
        tracing::span_enabled!(target: "allhands", tracing::Level::DEBUG).then(|| {
            tracing::debug_span!(
                target: "allhands",
                "collective",
                call = %self.signature,
                sequence = self.ticket.id().sequence,
                bytes = field::Empty,
                algorithm = field::Empty,
            )
        })
    }

    /// Ends the call, and frees the peers that still need it if it failed.
    #[inline(always)]
    pub(crate) fn end(self, failure: Option<&Error>) {
        match failure {
            None => self.ticket.end(),
            Some(error) => {
                let is_own = matches!(error, Error::InvalidArgument { .. } | Error::Other(_));
                self.ticket.abort(!is_own, error);
            }
        }
    }
}
