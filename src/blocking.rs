//! The same calls, for code that is not async. The caller needs no runtime.
//!
//! ```
//! use allhands::op::Sum;
//!
//! let world = allhands::blocking::init()?;
//! let mut data = [1.0, 2.0];
//! world.allreduce(&mut data, Sum)?;
//! # Ok::<_, allhands::Error>(())
//! ```
//!
//! # Inside a runtime
//! A blocking call works from any thread, async tasks included, though it holds up the other tasks
//! of that thread. There are two exceptions, and each is an [`InvalidArgument`](Error::InvalidArgument)
//! that says what to do: the one thread that runs the progress engine, and a future under
//! `futures::executor`. The call then counts as made and cancelled.

use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use crate::ladder::Poller;
use crate::op::Op;
use crate::{Config, Element, Error, MixedParts, Parts, Request, Result};

/// Joins the job that this process was started in, as [`allhands::init`](crate::init) does.
///
/// # Errors
/// Those of [`Config::connect`].
pub fn init() -> Result<Communicator> {
    Config::new().connect_blocking()
}

/// Polls `future` to its end on this thread.
#[inline(always)]
pub(crate) fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let Ok(entered) = futures::executor::enter() else {
        return Err(Error::invalid(
            "a blocking call cannot be made under `futures::executor`: use the async method",
        ));
    };
    // Most small calls need only one poll, and an executor would add a tenth to their time.
    let mut future = pin!(future);
    if let Poll::Ready(outcome) = Poller::Blocked.poll_once(|cx| future.as_mut().poll(cx)) {
        return outcome;
    }
    drop(entered);
    // Inside a tokio task, an exhausted budget would never be renewed.
    Poller::Blocked.run(|| futures::executor::block_on(tokio::task::unconstrained(future)))
}

/// A [`Communicator`](crate::Communicator) whose calls return when they are done.
#[derive(Clone, Debug)]
pub struct Communicator(crate::Communicator);

impl crate::Communicator {
    /// A blocking handle to the same order of calls.
    pub fn blocking(&self) -> Communicator {
        Communicator(self.clone())
    }
}

/// Generates methods from their signatures. `blocks` awaits the async method's future, and
/// `forwards` returns what it returns. Either converts the result with `Into`.
macro_rules! methods {
    ($($how:ident fn $name:ident[$($generics:tt)*]($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[doc = concat!("See [the async `", stringify!($name), "`](crate::Communicator::", stringify!($name), ").")]
        #[allow(clippy::useless_conversion, reason = "only communicators need converting")]
        #[inline]
        pub fn $name<$($generics)*>(&self, $($argument: $type),*) -> $output {
            methods!(@$how self, self.0.$name($($argument),*))
        }
    )*};
    (@blocks $this:ident, $call:expr) => { $this.block_on($call).map(Into::into) };
    (@forwards $this:ident, $call:expr) => { $call.into() };
}

impl From<crate::Communicator> for Communicator {
    fn from(communicator: crate::Communicator) -> Self {
        Self(communicator)
    }
}

impl Communicator {
    /// The async handle to the same order of calls.
    pub fn as_async(&self) -> &crate::Communicator {
        &self.0
    }

    /// Blocks on a future made of this communicator's async calls, such as a join of several.
    ///
    /// # Errors
    /// Those of `future`, and [those of blocking](self#inside-a-runtime).
    #[inline]
    pub fn block_on<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.0.engine().allow_blocking(|| block_on(future))
    }

    /// See [the async `spawn`](crate::Communicator::spawn).
    pub fn spawn<T, F>(&self, body: impl FnOnce(crate::Communicator) -> F) -> Request<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.0.spawn(body)
    }

    /// See [the async `split_optional`](crate::Communicator::split_optional).
    pub fn split_optional(&self, color: Option<usize>, key: usize) -> Result<Option<Self>> {
        Ok(self.block_on(self.0.split_optional(color, key))?.map(Self))
    }

    /// See [the async `close`](crate::Communicator::close).
    pub fn close(self) -> Result<()> {
        self.block_on(async {
            self.0.scope.extra.requests_finished().await;
            Ok(())
        })?;
        block_on(self.0.close())
    }

    methods! {
        forwards fn rank[]() -> usize;
        forwards fn size[]() -> usize;
        forwards fn world_ranks[]() -> Vec<usize>;
        forwards fn with_timeout[](timeout: Duration) -> Self;
        forwards fn with_deadline[](deadline: Instant) -> Self;
        forwards fn keyed[](key: impl std::hash::Hash) -> Self;
        forwards fn stats[]() -> crate::Stats;

        blocks fn dup[]() -> Result<Self>;
        blocks fn split[](color: usize, key: usize) -> Result<Self>;
        blocks fn subgroup[](ranks: &[usize]) -> Result<Self>;

        blocks fn barrier[]() -> Result<()>;
        blocks fn bcast[T: Element](data: &mut [T], root: usize) -> Result<()>;
        blocks fn allreduce[T: Element](data: &mut [T], op: impl Op<T>) -> Result<()>;
        blocks fn allreduce_into[T: Element](input: &[T], output: &mut [T], op: impl Op<T>) -> Result<()>;
        blocks fn allreduce_one[T: Element](value: T, op: impl Op<T>) -> Result<T>;
        blocks fn allgather[T: Element](mine: &[T], all: &mut [T]) -> Result<()>;
        blocks fn allgatherv[T: Element](mine: &[T]) -> Result<Parts<T>>;
        blocks fn bcastv[T: Element](data: &mut Vec<T>, root: usize) -> Result<()>;
        blocks fn reduce[T: Element](data: &mut [T], op: impl Op<T>, root: usize) -> Result<()>;
        blocks fn reduce_scatter[T: Element](all: &[T], mine: &mut [T], op: impl Op<T>) -> Result<()>;
        blocks fn reduce_scatterv[T: Element](all: &[T], mine: &mut [T], counts: &[usize], op: impl Op<T>) -> Result<()>;
        blocks fn scan[T: Element](data: &mut [T], op: impl Op<T>) -> Result<()>;
        blocks fn exscan[T: Element](data: &mut [T], op: impl Op<T>) -> Result<()>;
        blocks fn gather[T: Element](mine: &[T], all: &mut [T], root: usize) -> Result<()>;
        blocks fn gatherv[T: Element](mine: &[T], root: usize) -> Result<Parts<T>>;
        blocks fn scatter[T: Element](all: &[T], mine: &mut [T], root: usize) -> Result<()>;
        blocks fn scatterv[T: Element](all: &[T], counts: &[usize], root: usize) -> Result<Vec<T>>;
        blocks fn alltoall[T: Element](outgoing: &[T], incoming: &mut [T]) -> Result<()>;
        blocks fn alltoallv[T: Element](outgoing: &[T], counts: &[usize]) -> Result<Parts<T>>;
        blocks fn allgatherv_into[T: Element](mine: &[T], all: &mut Parts<T>) -> Result<()>;
        blocks fn gatherv_into[T: Element](mine: &[T], all: &mut Parts<T>, root: usize) -> Result<()>;
        blocks fn scatterv_into[T: Element](all: &[T], counts: &[usize], mine: &mut Vec<T>, root: usize) -> Result<()>;
        blocks fn alltoallv_into[T: Element](outgoing: &[T], counts: &[usize], incoming: &mut Parts<T>) -> Result<()>;
        blocks fn alltoallw[](outgoing: &MixedParts) -> Result<MixedParts>;

        blocks fn preferring[](component: &str) -> Result<Self>;
        blocks fn agree[](vote: bool) -> Result<bool>;
        blocks fn shrink[]() -> Result<Self>;
        blocks fn lost[]() -> Result<Vec<usize>>;

        blocks fn allreduce_with[T: crate::Value](value: T, merge: impl FnMut(T, T) -> T + Send) -> Result<T>;
        blocks fn reduce_with[T: crate::Value](value: T, merge: impl FnMut(T, T) -> T + Send, root: usize) -> Result<Option<T>>;
        blocks fn bcast_value[T: crate::Value](value: &mut T, root: usize) -> Result<()>;

        blocks fn send[T: Element](data: &[T], peer: usize, tag: u64) -> Result<()>;
        blocks fn recv[T: Element](data: &mut [T], peer: usize, tag: u64) -> Result<()>;
        blocks fn recv_any[T: Element](tag: u64) -> Result<(usize, Vec<T>)>;
        blocks fn sendrecv[T: Element](outgoing: &[T], to: impl Into<Option<usize>>, incoming: &mut [T], from: impl Into<Option<usize>>, tag: u64) -> Result<()>;

        forwards fn alloc[T: bytemuck::Pod](count: usize) -> Result<crate::Buffer<T>>;
        forwards fn ibarrier[]() -> Request<()>;
        forwards fn ibcast[T: Element, B: AsMut<[T]> + Send + 'static](data: B, root: usize) -> Request<B>;
        forwards fn iallreduce[T: Element, B: AsMut<[T]> + Send + 'static](data: B, op: impl Op<T> + 'static) -> Request<B>;
        forwards fn iallgather[T: Element, B: AsMut<[T]> + Send + 'static](mine: impl AsRef<[T]> + Send + 'static, all: B) -> Request<B>;
    }
}
