//! Tests on real sockets.

mod admission;

use std::time::Duration;

use super::Options;
use crate::LinkKind;

pub(super) fn options(rank: usize, size: usize, transports: &[LinkKind]) -> Options {
    Options {
        rank,
        size,
        secret: "ours".into(),
        epoch: 0,
        transports: transports.to_vec(),
        interface: None,
        loopback_only: true,
        lost_after: Duration::from_secs(10),
    }
}

/// Fails a test that would otherwise hang.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("it ends within 30 s")
}
