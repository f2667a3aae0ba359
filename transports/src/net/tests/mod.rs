//! Tests on real sockets.

mod admission;

use std::time::Duration;

/// Fails a test that would otherwise hang.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("it ends within 30 s")
}
