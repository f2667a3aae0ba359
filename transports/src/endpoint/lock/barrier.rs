//! A memory barrier that one thread runs on behalf of all others in its process.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::thread::{MembarrierCommand, membarrier};

/// Whether the barrier can be used yet. Where the kernel or a sandbox forbids it, it never can.
pub(super) fn is_ready() -> bool {
    static ASKED: Once = Once::new();
    static IS_READY: AtomicBool = AtomicBool::new(false);
    // Registering takes the kernel some milliseconds, which no call should wait for.
    let register = || {
        let registered = membarrier(MembarrierCommand::RegisterPrivateExpedited);
        IS_READY.store(registered.is_ok(), Ordering::Release);
    };
    ASKED.call_once(|| drop(std::thread::Builder::new().spawn(register)));
    IS_READY.load(Ordering::Acquire)
}

/// Has the effect of a full fence at some point in every running thread.
pub(super) fn on_all_threads() {
    membarrier(MembarrierCommand::PrivateExpedited).expect("`membarrier` has been allowed before");
}
