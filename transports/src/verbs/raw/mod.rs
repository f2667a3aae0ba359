//! The only code that calls libibverbs.
//!
//! The `ibverbs` crate lends its discovery and its value types. It has no RDMA write, inline send or
//! completion channel, so all objects come from `ibverbs-sys`. Each holds an `Arc` of what it was
//! made from, or comes before it among a struct's fields, so they are destroyed in the right order.

mod completions;
mod device;
mod queue;

use std::ffi::c_int;
use std::io;
use std::ptr::NonNull;

pub(super) use self::completions::{Completion, Completions};
pub(super) use self::device::{Domain, Registration, Span, ports};
pub(super) use self::queue::{Depths, QueuePair, Route, Target, Write};
use crate::net::Origin;

/// An object of libibverbs, and the verb that destroys it.
struct Owned<T> {
    object: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
    origin: Origin,
}

// SAFETY: every verb may be called from any thread, also at the same time.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// Takes what `verb` has just returned, which is null if it failed.
    ///
    /// # Safety
    /// `destroy` must be the inverse of `verb`, and nothing else may call it on `object`.
    unsafe fn new(
        verb: &str,
        object: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
    ) -> io::Result<Self> {
        let object =
            NonNull::new(object).ok_or_else(|| failed(verb, io::Error::last_os_error()))?;
        Ok(Self { object, destroy, origin: Origin::here() })
    }

    #[inline]
    fn as_ptr(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // A forked child shares the device's descriptor, so it would destroy its parent's object.
        if self.origin.is_forked_child() {
            return;
        }
        // SAFETY: the promise made to `new`.
        if let Err(error) = check("destroying", unsafe { (self.destroy)(self.as_ptr()) }) {
            tracing::warn!(object = std::any::type_name::<T>(), %error, "leaked an RDMA object");
        }
    }
}

/// Reads the result of a verb that returns an error number, which some providers negate.
#[inline]
fn check(verb: &str, status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(failed(verb, io::Error::from_raw_os_error(status.saturating_abs()))),
    }
}

#[cold]
fn failed(verb: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{verb} failed: {error}"))
}

/// One of the verbs that `verbs.h` inlines as a call through the provider's table.
fn provided<F>(verb: &str, entry: Option<F>) -> io::Result<F> {
    entry.ok_or_else(|| failed(verb, io::ErrorKind::Unsupported.into()))
}
