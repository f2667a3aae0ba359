//! A completion queue, and the channel on which it wakes a sleeper.

use std::ffi::{CStr, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;

use ibverbs::{ibv_wc, ibv_wc_opcode, ibv_wc_status};
use ibverbs_sys as sys;

use super::{Domain, Owned, check, failed, provided};

/// How many completions one call into the provider may return.
const BATCH: usize = 16;

/// What the device has finished.
#[derive(Debug)]
pub(in crate::verbs) enum Completion {
    /// A signalled write has arrived at the peer, as have all before it.
    Written,
    /// A peer's write with this immediate has arrived here, and used up one receive.
    Received(u32),
    /// The queue pair has broken.
    Failed(io::Error),
}

pub(in crate::verbs) struct Completions {
    pub(super) queue: Owned<sys::ibv_cq>,
    channel: Owned<sys::ibv_comp_channel>,
    poll: unsafe extern "C" fn(*mut sys::ibv_cq, c_int, *mut ibv_wc) -> c_int,
    notify: unsafe extern "C" fn(*mut sys::ibv_cq, c_int) -> c_int,
    _domain: Arc<Domain>,
}

impl Completions {
    pub(super) fn new(domain: &Arc<Domain>, depth: usize) -> io::Result<Self> {
        let context = domain.context();
        // SAFETY: the context is open, and the fields drop in the reverse of this order.
        let completions = unsafe {
            let channel = sys::ibv_create_comp_channel(context);
            let channel =
                Owned::new("ibv_create_comp_channel", channel, sys::ibv_destroy_comp_channel)?;
            let queue =
                sys::ibv_create_cq(context, depth as c_int, null_mut(), channel.as_ptr(), 0);
            Self {
                queue: Owned::new("ibv_create_cq", queue, sys::ibv_destroy_cq)?,
                channel,
                poll: provided("ibv_poll_cq", (*context).ops.poll_cq)?,
                notify: provided("ibv_req_notify_cq", (*context).ops.req_notify_cq)?,
                _domain: domain.clone(),
            }
        };
        rustix::fs::fcntl_setfl(&completions, rustix::fs::OFlags::NONBLOCK)?;
        Ok(completions)
    }

    /// Shows `visit` every completion there is, oldest first.
    #[inline]
    pub(in crate::verbs) fn drain(&self, mut visit: impl FnMut(Completion)) {
        let mut batch = [const { MaybeUninit::<ibv_wc>::uninit() }; BATCH];
        loop {
            // SAFETY: the queue is alive, and the batch has room for `BATCH` entries.
            let count = unsafe {
                (self.poll)(self.queue.as_ptr(), BATCH as c_int, batch.as_mut_ptr().cast())
            };
            let Ok(count) = usize::try_from(count) else {
                return visit(Completion::Failed(failed(
                    "ibv_poll_cq",
                    io::ErrorKind::Other.into(),
                )));
            };
            // SAFETY: the provider has filled in `count` entries.
            batch[..count].iter().for_each(|entry| visit(read(unsafe { entry.assume_init_ref() })));
            if count < BATCH {
                return;
            }
        }
    }

    /// Has the next completion make the descriptor readable. Those already there do not count.
    pub(in crate::verbs) fn arm(&self) -> io::Result<()> {
        // SAFETY: the queue is alive.
        check("ibv_req_notify_cq", unsafe { (self.notify)(self.queue.as_ptr(), 0) })
    }

    /// Empties the descriptor. Destroying a queue would block on an event read but not acknowledged.
    pub(in crate::verbs) fn acknowledge(&self) {
        let (mut queue, mut context) = (null_mut(), null_mut());
        // SAFETY: the channel is alive, does not block, and serves only this queue.
        unsafe {
            while sys::ibv_get_cq_event(self.channel.as_ptr(), &mut queue, &mut context) == 0 {
                sys::ibv_ack_cq_events(queue, 1);
            }
        }
    }
}

impl AsFd for Completions {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open until the channel is destroyed.
        unsafe { BorrowedFd::borrow_raw((*self.channel.as_ptr()).fd) }
    }
}

#[inline]
fn read(entry: &ibv_wc) -> Completion {
    match (entry.error(), entry.opcode()) {
        (Some((status, detail)), _) => Completion::Failed(describe(status, detail)),
        (None, ibv_wc_opcode::IBV_WC_RDMA_WRITE) => Completion::Written,
        (None, _) => Completion::Received(u32::from_be(entry.imm_data)),
    }
}

#[cold]
fn describe(status: ibv_wc_status::Type, detail: u32) -> io::Error {
    // SAFETY: this returns a static string for any number.
    let text = unsafe { CStr::from_ptr(sys::ibv_wc_status_str(status)) }.to_string_lossy();
    let text = format!("its RDMA connection broke: {text} (vendor code {detail:#x})");
    io::Error::new(io::ErrorKind::ConnectionAborted, text)
}
