//! The runtime that an engine runs on.

use std::thread::{self, JoinHandle};

use allhands_transports::net::Origin;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::{Error, Result};

/// The user's runtime, or one on a thread of the library's own that ends when this is dropped.
pub(crate) struct Host {
    runtime: Handle,
    own: Option<OwnThread>,
}

struct OwnThread {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
    origin: Origin,
}

thread_local! {
    static IS_HOST: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

impl Host {
    pub(crate) fn borrowed(runtime: Handle) -> Self {
        Self { runtime, own: None }
    }

    pub(crate) fn own() -> Result<Self> {
        let failed = |error| Error::startup(format!("the progress engine did not start: {error}"));
        let runtime = Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let thread = thread::Builder::new().name("allhands".into()).spawn(move || {
            IS_HOST.set(true);
            let _ = runtime.block_on(stopped);
            // A name lookup that start-up gave up on must not hold the thread.
            runtime.shutdown_background();
        });
        let own = OwnThread { stop, thread: thread.map_err(failed)?, origin: Origin::here() };
        Ok(Self { runtime: handle, own: Some(own) })
    }

    pub(crate) fn runtime(&self) -> &Handle {
        &self.runtime
    }

    #[inline]
    pub(super) fn is_own(&self) -> bool {
        self.own.is_some()
    }

    /// Whether the caller is on an engine's own thread.
    #[inline]
    pub(super) fn is_current_thread(&self) -> bool {
        IS_HOST.get()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let Some(own) = self.own.take() else { return };
        if own.origin.is_forked_child() {
            // The thread was not forked, and its descriptors are the parent's.
            return std::mem::forget(own);
        }
        drop(own.stop);
        if !IS_HOST.get() && !thread::panicking() {
            let _ = own.thread.join();
        }
    }
}
