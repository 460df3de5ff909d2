//! Awaits conditions. The one time limit is there to end a test that would hang, not to measure speed.

use std::time::{Duration, Instant};

pub const WAIT_TIMEOUT: Duration = Duration::from_secs(45);

/// Calls `probe` until it returns a value. On a timeout, the panic shows the probe's last error.
pub async fn poll<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        match probe().await {
            Ok(value) => return value,
            Err(last) => assert!(start.elapsed() < WAIT_TIMEOUT, "gave up waiting until {what}\n{last}"),
        }
        // An expensive probe, such as a call to Gitea, must leave processor time for the work that it awaits.
        let rest = (asked.elapsed() * 5).min(Duration::from_millis(200));
        let pause = (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(100));
        tokio::time::sleep(pause.max(rest)).await;
    }
}

pub async fn found<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    poll(what, async || probe().await.ok_or_else(String::new)).await
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    found(what, async || holds().await.then_some(())).await
}

pub async fn within_patience<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(WAIT_TIMEOUT, future).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}
