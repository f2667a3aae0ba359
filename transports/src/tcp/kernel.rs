//! What Linux tells about a connection and lets one tune. Other systems get by on keepalives.

use std::time::Duration;

pub(super) use self::system::*;

/// How the peer's kernel is answering.
pub(super) struct Pulse {
    /// The time since it last sent anything.
    pub(super) silence: Duration,
    /// Whether it has left data or repeated probes unanswered since then.
    pub(super) owes_answer: bool,
}

#[cfg(target_os = "linux")]
mod system {
    use std::io;
    use std::os::fd::{AsRawFd, BorrowedFd};
    use std::time::Duration;

    use libc::{c_int, socklen_t};
    use socket2::SockRef;

    use super::Pulse;

    const TCP_RTO_MAX_MS: c_int = 44;

    pub(in crate::tcp) fn pulse(socket: BorrowedFd<'_>) -> Option<Pulse> {
        let mut length = size_of::<libc::tcp_info>() as socklen_t;
        // SAFETY: `tcp_info` is all integers, and the kernel writes at most `length` bytes of it.
        let (status, info) = unsafe {
            let mut info: libc::tcp_info = std::mem::zeroed();
            let (socket, value) = (socket.as_raw_fd(), (&raw mut info).cast());
            (libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, value, &mut length), info)
        };
        let silence = info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv);
        let owes_ack = info.tcpi_unacked > 0 && info.tcpi_last_data_sent <= silence;
        (status == 0).then(|| Pulse {
            silence: Duration::from_millis(silence.into()),
            owes_answer: owes_ack || info.tcpi_probes >= 2,
        })
    }

    /// Whether the peer's kernel has acknowledged all data of a socket that is shut for writing.
    pub(in crate::tcp) fn has_delivered_all(socket: BorrowedFd<'_>) -> bool {
        let mut queued: c_int = 0;
        // SAFETY: this request writes one `int`.
        let status = unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut queued) };
        // The FIN counts as one byte, and its acknowledgement may be delayed.
        status == 0 && queued <= 1
    }

    /// Keeps probes of a full window from backing off to two minutes apart. Kernels before 6.15
    /// refuse, and are then slower to find a host lost in that state.
    pub(in crate::tcp) fn cap_backoff(socket: BorrowedFd<'_>, cap: Duration) {
        let milliseconds = cap.as_millis().clamp(1_000, 120_000) as c_int;
        let (value, length) = ((&raw const milliseconds).cast(), size_of::<c_int>() as socklen_t);
        // SAFETY: the kernel reads `length` bytes, which is one `int`.
        unsafe {
            libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, TCP_RTO_MAX_MS, value, length)
        };
    }

    pub(in crate::tcp) fn limit_delivery(
        socket: BorrowedFd<'_>,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        SockRef::from(&socket).set_tcp_user_timeout(limit)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io;
    use std::os::fd::BorrowedFd;
    use std::time::Duration;

    pub(in crate::tcp) fn pulse(_: BorrowedFd<'_>) -> Option<super::Pulse> {
        None
    }

    pub(in crate::tcp) fn has_delivered_all(_: BorrowedFd<'_>) -> bool {
        false
    }

    pub(in crate::tcp) fn cap_backoff(_: BorrowedFd<'_>, _: Duration) {}

    pub(in crate::tcp) fn limit_delivery(_: BorrowedFd<'_>, _: Option<Duration>) -> io::Result<()> {
        Ok(())
    }
}
