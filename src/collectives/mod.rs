//! The communicator's collectives. Each checks its arguments, erases their types, and hands a
//! [`Call`](allhands_algorithms::Call) to the chain of modules.

#![allow(clippy::manual_async_fn, reason = "only an async block can be inlined where it is polled")]

mod alltoall;
mod announcement;
mod broadcast;
mod gathering;
mod layout;
mod nonblocking;
mod output;
mod probing;
mod reduce_scatter;
mod reduction;
mod scan;
mod scattering;
mod values;

use allhands_algorithms::{Barrier, Call, CallKind, Context, Signature};

use self::announcement::{Announcement, Announcements};
pub(crate) use self::broadcast::{bcast, bcast_signature};
pub(crate) use self::gathering::{allgather, allgather_into_front, allgather_signature};
pub(crate) use self::output::{Arrivals, Output};
pub(crate) use self::reduction::{allreduce, reduction_signature};
pub use self::values::{MAX_VALUE_BYTES, Value};
use crate::{Collective, Communicator, Error, Result};

impl Communicator {
    /// Finishes once every rank has called it.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// world.barrier().await?;
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of [every collective](Collective#errors).
    ///
    /// # Cancel safety
    /// Dropping the future [cancels this one call](Collective#cancel-safety).
    pub fn barrier(&self) -> Collective<'static> {
        let call = self.begin(Signature::new(CallKind::Barrier));
        Collective::new(call.run(async |ctx| ctx.run(Call::Barrier(Barrier)).await))
    }
}

/// Checks that the argument `name` of `kind` has the `expected` number of elements, for `reason`.
#[inline]
pub(crate) fn check_length(
    kind: CallKind,
    name: &str,
    length: usize,
    expected: usize,
    reason: &str,
) -> Result<()> {
    #[cold]
    fn wrong(kind: CallKind, name: &str, length: usize, expected: usize, reason: &str) -> Error {
        Error::invalid(format!(
            "{kind}: `{name}` has {length} elements: expected {expected}, {reason}"
        ))
    }
    if length == expected { Ok(()) } else { Err(wrong(kind, name, length, expected, reason)) }
}

/// Checks that the argument `all` has as many elements for each rank as `mine` has.
#[inline]
fn check_all(ctx: Context<'_>, kind: CallKind, all: usize, mine: usize) -> Result<()> {
    let expected = mine.saturating_mul(ctx.size());
    check_length(kind, "all", all, expected, "as many as `mine` for each rank")
}

/// The first `count` elements of the argument `target`, which must have as many.
pub(crate) fn check_room<T>(kind: CallKind, target: &mut [T], count: usize) -> Result<&mut [T]> {
    let length = target.len();
    target.get_mut(..count).ok_or_else(|| {
        Error::invalid(format!("{kind}: `target` has {length} elements: expected at least {count}"))
    })
}
