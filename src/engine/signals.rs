//! The descriptors of all links, as one that the runtime can watch or ignore.
//!
//! Sockets are not given to tokio, which would wake its thread for every segment even while a call
//! is reading them.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::task::Context;
use std::time::Duration;

use allhands_transports::{Link, Rank};
use mio::unix::SourceFd;
use mio::{Events, Interest, Token};
use tokio::io::unix::AsyncFd;

const BATCH: usize = 256;

#[derive(Default)]
pub(super) struct Signals {
    /// Present while the engine listens. It is dropped before the set.
    listener: Option<AsyncFd<RawFd>>,
    /// Made for the first link that has a descriptor.
    set: Option<(mio::Poll, Events)>,
}

impl Signals {
    /// Adds a link, until its descriptors are closed.
    pub(super) fn watch(&mut self, peer: Rank, link: &dyn Link) -> io::Result<()> {
        for descriptor in link.descriptors() {
            let (set, _) = match &mut self.set {
                Some(set) => set,
                none => none.insert((mio::Poll::new()?, Events::with_capacity(BATCH))),
            };
            let interest = Interest::READABLE | Interest::WRITABLE;
            set.registry().register(
                &mut SourceFd(&descriptor.as_raw_fd()),
                Token(peer),
                interest,
            )?;
        }
        Ok(())
    }

    /// The peers whose links have signalled since the last time, sorted.
    pub(super) fn take(&mut self) -> Vec<Rank> {
        let mut peers = Vec::new();
        while let Some((set, events)) = &mut self.set
            && set.poll(events, Some(Duration::ZERO)).is_ok()
        {
            peers.extend(events.iter().map(|event| event.token().0));
            if events.iter().count() < BATCH {
                break;
            }
        }
        peers.sort_unstable();
        peers
    }

    /// Has the task woken by the next signal, or by one that came since [`take`](Self::take).
    pub(super) fn listen(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let Some((set, _)) = &self.set else { return Ok(()) };
        let listener = match &mut self.listener {
            Some(listener) => listener,
            // SAFETY: the set keeps its descriptor open, is never replaced, and is dropped last.
            none => none.insert(unsafe {
                AsyncFd::register_with_interest(set.as_raw_fd(), tokio::io::Interest::READABLE)
            }?),
        };
        if listener.poll_read_ready(cx)?.is_ready() {
            cx.waker().wake_by_ref();
        }
        Ok(())
    }

    /// Forgets the readiness that the following [`take`](Self::take) is about to consume.
    pub(super) fn acknowledge(&mut self, cx: &mut Context<'_>) {
        if let Some(listener) = &self.listener
            && let std::task::Poll::Ready(Ok(mut ready)) = listener.poll_read_ready(cx)
        {
            ready.clear_ready();
        }
    }

    pub(super) fn ignore(&mut self) {
        self.listener = None;
    }
}
