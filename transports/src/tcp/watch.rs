//! Finds a host that has stopped answering without closing anything.
//!
//! Only the peer's kernel is asked, which answers however busy or stopped the process is. Keepalives
//! cover an idle connection, and [`HostWatch::check`] covers one with data on its way.
//! `TCP_USER_TIMEOUT` would not do: it also ends a connection whose live peer is just not reading.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use socket2::{SockRef, TcpKeepalive};

use super::kernel;

/// Keepalives count whole seconds, and need one to wait and one for the answer.
pub(crate) const MIN_LOST_AFTER: Duration = Duration::from_secs(2);
/// Keeps every derived setting within the kernel's range.
const MAX_LOST_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
/// The longest gap between two calls of `check`.
const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// Calls that come faster than this do not ask the kernel.
const MIN_CHECK_GAP: Duration = Duration::from_millis(200);

/// Watches the host at the other end of one TCP socket.
pub(crate) struct HostWatch {
    /// How long a silence may last.
    patience: Duration,
    checked: Instant,
    /// When a check first saw that an answer was due.
    owed_since: Option<Instant>,
}

impl HostWatch {
    /// Has the kernel alone do the watching, which suits a handshake: it cannot fill a window.
    pub(crate) fn cover_handshake(socket: BorrowedFd<'_>, lost_after: Duration) -> io::Result<()> {
        let lost_after = lost_after.clamp(MIN_LOST_AFTER, MAX_LOST_AFTER);
        keep_alive(socket, lost_after)?;
        kernel::limit_delivery(socket, Some(lost_after))
    }

    pub(crate) fn new(socket: BorrowedFd<'_>, lost_after: Duration) -> io::Result<Self> {
        let lost_after = lost_after.clamp(MIN_LOST_AFTER, MAX_LOST_AFTER);
        keep_alive(socket, lost_after)?;
        kernel::limit_delivery(socket, None)?;
        // The kernel gives up after 15 retransmissions, which must outlast `lost_after`.
        kernel::cap_backoff(socket, lost_after / 8);
        Ok(Self { patience: lost_after - CHECK_PERIOD, checked: Instant::now(), owed_since: None })
    }

    /// Fails if the host is lost. Call it at least once a second. A loss that keepalives find shows
    /// as an error on reading the socket instead.
    pub(crate) fn check(&mut self, socket: BorrowedFd<'_>) -> io::Result<()> {
        let now = Instant::now();
        if now - self.checked < MIN_CHECK_GAP {
            return Ok(());
        }
        self.checked = now;
        let Some(pulse) = kernel::pulse(socket).filter(|pulse| pulse.owes_answer) else {
            self.owed_since = None;
            return Ok(());
        };
        // A long silence proves nothing if the question was only just asked.
        let since = self.owed_since.filter(|&since| now - since <= pulse.silence).unwrap_or(now);
        self.owed_since = Some(since);
        if pulse.silence >= self.patience && now - since >= self.patience / 2 {
            let text = format!("its host has not answered for {:.1?}", pulse.silence);
            return Err(io::Error::new(io::ErrorKind::TimedOut, text));
        }
        Ok(())
    }
}

/// Probes after a third of `lost_after`, and gives up a tenth early because kernel timers run late.
fn keep_alive(socket: BorrowedFd<'_>, lost_after: Duration) -> io::Result<()> {
    let seconds = lost_after.as_secs();
    let (idle, interval) = ((seconds / 3).max(1), (seconds / 10).max(1));
    let probes = ((seconds - seconds / 10 - idle) / interval).max(1);
    let keepalive = TcpKeepalive::new()
        .with_time(Duration::from_secs(idle))
        .with_interval(Duration::from_secs(interval))
        .with_retries(probes as u32);
    SockRef::from(&socket).set_tcp_keepalive(&keepalive)
}
