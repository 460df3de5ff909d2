//! Runs one loop for as long as the server does.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Health, Loop, Next, Wakeups};
use crate::server::store::StoreError;

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// A loop that panics this often in a row has probably left shared state broken, which only a restart repairs.
pub(super) const MOST_PANICS: u32 = 5;

pub(super) async fn run(mut work: Box<dyn Loop>, wakeups: Wakeups, health: Arc<Health>) {
    let (topic, mut panics, mut is_failing) = (work.topic(), 0, false);
    loop {
        let started = Instant::now();
        let outcome = AssertUnwindSafe(work.tick()).catch_unwind().await;
        let is_unavailable = matches!(outcome, Ok(Err(StoreError::Unavailable(_))));
        health.set_working(topic, outcome.is_ok() && !(is_unavailable && topic.is_vital()));
        panics = if outcome.is_err() { panics + 1 } else { 0 };
        match outcome {
            Ok(Ok(next)) => {
                if std::mem::take(&mut is_failing) {
                    tracing::info!("the {topic} loop works again");
                }
                let wait = match next {
                    Next::Poll => wakeups.poll_interval(),
                    Next::PollOr(time) => time.min(wakeups.poll_interval()),
                    Next::After(time) => time,
                    Next::WhenWoken => Duration::MAX,
                };
                let _ = timeout(wait, wakeups.woken(topic)).await;
                if started.elapsed() < topic.spacing() {
                    sleep_until(started + topic.spacing()).await;
                }
                continue;
            }
            Ok(Err(_)) if is_failing => {}
            Ok(Err(error)) => tracing::warn!("the {topic} loop fails, and keeps trying: {error}"),
            Err(_) if panics == MOST_PANICS => return health.give_up(format!("the {topic} loop keeps panicking")),
            Err(_) => tracing::error!("the {topic} loop has panicked, and is restarted"),
        }
        is_failing = true;
        sleep(RETRY_AFTER).await;
    }
}
