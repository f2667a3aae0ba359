//! Keeps a forked child away from its parent's connections.
//!
//! A child that held a copy of a link's socket would hide its parent's death from the peer, and one
//! that used it would corrupt the stream. Close-on-exec is no help to a child that never execs.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

type Registry = MutexGuard<'static, BTreeSet<RawFd>>;

static REGISTRY: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());
/// How many forks lie between the program's start and this process.
static GENERATION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The lock, held across `fork` so that the child sees a registry that matches its descriptors.
    static HELD: Cell<Option<ManuallyDrop<Registry>>> = const { Cell::new(None) };
}

/// Remembers which process made a value, so that a forked copy of the value can stay inert.
#[derive(Clone, Copy, Debug)]
pub struct Origin(u64);

impl Origin {
    /// This process.
    pub fn here() -> Self {
        watch_forks();
        Self(GENERATION.load(Relaxed))
    }

    /// Whether the caller is a forked copy of that process. It costs one load.
    #[inline]
    pub fn is_forked_child(self) -> bool {
        self.0 != GENERATION.load(Relaxed)
    }
}

/// A descriptor that only this process holds. In a forked child its number names an unconnected
/// socket instead, on which every read and write fails.
#[derive(Debug)]
pub struct Private<T: AsFd>(Option<T>);

impl<T: AsFd> Private<T> {
    /// Hides `owner`'s descriptor from children forked from now on.
    pub fn new(owner: T) -> Self {
        watch_forks();
        registry().insert(owner.as_fd().as_raw_fd());
        Self(Some(owner))
    }

    /// Changes the descriptor's owner, as `TcpStream::into_std` does. No fork can come in between,
    /// and `convert` must not itself make or drop a `Private`.
    pub fn convert<U: AsFd>(
        mut self,
        convert: impl FnOnce(T) -> io::Result<U>,
    ) -> io::Result<Private<U>> {
        let mut registry = registry();
        registry.remove(&self.as_raw_fd());
        let owner = convert(self.0.take().expect(PRESENT))?;
        registry.insert(owner.as_fd().as_raw_fd());
        Ok(Private(Some(owner)))
    }

    fn pinned(self: Pin<&mut Self>) -> Pin<&mut T>
    where
        T: Unpin,
    {
        Pin::new(self.get_mut().0.as_mut().expect(PRESENT))
    }
}

const PRESENT: &str = "only `convert` and `drop` take the owner";

impl<T: AsFd> Deref for Private<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect(PRESENT)
    }
}

impl<T: AsFd> AsFd for Private<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        (**self).as_fd()
    }
}

impl<T: AsFd> AsRawFd for Private<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl<T: AsFd> Drop for Private<T> {
    fn drop(&mut self) {
        if let Some(owner) = self.0.take() {
            let mut registry = registry();
            registry.remove(&owner.as_fd().as_raw_fd());
            drop(owner);
        }
    }
}

impl<T: AsFd + AsyncRead + Unpin> AsyncRead for Private<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.pinned().poll_read(cx, buffer)
    }
}

impl<T: AsFd + AsyncWrite + Unpin> AsyncWrite for Private<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.pinned().poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pinned().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pinned().poll_shutdown(cx)
    }
}

fn registry() -> Registry {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch_forks() {
    static INSTALL: Once = Once::new();
    // SAFETY: the handlers live as long as the program, and the child's is async-signal-safe.
    INSTALL.call_once(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
    });
}

extern "C" fn before_fork() {
    HELD.set(Some(ManuallyDrop::new(registry())));
}

extern "C" fn in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    GENERATION.fetch_add(1, Relaxed);
    if let Some(mut registry) = HELD.take().map(ManuallyDrop::into_inner) {
        // The set is leaked because a child of a threaded process must not call the allocator.
        ManuallyDrop::new(mem::take(&mut *registry)).iter().copied().for_each(disconnect);
    }
}

/// Closing alone would free the number for a file that the descriptor's owner then writes or closes.
fn disconnect(number: RawFd) {
    // SAFETY: these calls are async-signal-safe, and the child has no other thread to see the number
    // while it is closed. Closing first leaves room for the stand-in at the limit on open files.
    unsafe {
        libc::close(number);
        let stand_in = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM, 0);
        if stand_in != number {
            libc::dup2(stand_in, number);
            libc::close(stand_in);
        }
        libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_forked_child_neither_holds_nor_writes_a_private_socket() {
        let (near, far) = UnixStream::pair().unwrap();
        let (near, far, origin) = (Private::new(near), Private::new(far), Origin::here());
        let (mut parent, mut child) = UnixStream::pair().unwrap();
        for socket in [&*far, &parent, &child] {
            socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        }
        // SAFETY: the child only reads, writes and exits.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            let is_shut_out = (&*near).write(b"noise").is_err() && origin.is_forked_child();
            let _ = child.write(&[is_shut_out.into()]).and_then(|_| child.read(&mut [0]));
            // SAFETY: `_exit` runs none of the parent's destructors.
            unsafe { libc::_exit(0) }
        }
        let mut is_shut_out = [0];
        parent.read_exact(&mut is_shut_out).unwrap();
        assert_eq!(is_shut_out, [1]);
        assert!(!origin.is_forked_child());
        drop(near);
        assert_eq!((&*far).read(&mut [0]).unwrap(), 0, "the child is alive, yet the socket closed");
        parent.write_all(&[0]).unwrap();
        // SAFETY: a null status pointer is allowed.
        assert_eq!(unsafe { libc::waitpid(pid, std::ptr::null_mut(), 0) }, pid);
    }
}
