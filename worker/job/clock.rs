//! A job's time limit, which a part of the job can replace with its own.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use drover::lock;
use tokio::time::Instant;

use crate::worker::{
    failure::{Failure, FailureKind},
    process,
};

pub struct Clock(Mutex<Limit>);

#[derive(Clone, Default)]
struct Limit {
    deadline: Option<Instant>,
    /// The message that the job fails with at the deadline.
    message: String,
}

/// A temporary time limit. Dropping it restores the earlier limit.
pub struct LimitOverride<'a> {
    clock: &'a Clock,
    earlier: Limit,
    /// When the earlier limit was paused, if it is paused.
    paused: Option<Instant>,
}

impl Limit {
    fn new(what: &str, length: Option<Duration>, setting: &str) -> Self {
        let after = humantime::format_duration(length.unwrap_or_default());
        let deadline = length.and_then(|length| Instant::now().checked_add(length));
        Self { deadline, message: format!("{what} timed out after {after}{setting}") }
    }
}

impl Clock {
    pub fn start(length: Option<Duration>) -> Self {
        Self(Mutex::new(Limit::new("the phase", length, " (limits.phase_timeout)")))
    }

    fn limit(&self) -> MutexGuard<'_, Limit> {
        lock(&self.0)
    }

    /// Resolves at the deadline that is in force when the future is first polled.
    pub async fn timeout(&self) -> Failure {
        let Limit { deadline, message } = self.limit().clone();
        process::at(deadline).await;
        FailureKind::Failed.because(message)
    }

    pub fn has_run_out(&self) -> bool {
        self.limit().deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Pauses the clock for work that is not the task's own, and gives that work a time limit of `length`.
    pub fn pause(&self, what: &str, length: Option<Duration>) -> LimitOverride<'_> {
        let earlier = std::mem::replace(&mut *self.limit(), Limit::new(what, length, " (limits.phase_timeout)"));
        LimitOverride { clock: self, earlier, paused: Some(Instant::now()) }
    }

    /// Leaves at most `length` for the work that follows, while the clock runs on.
    pub fn shorten(&self, what: &str, length: Duration) -> LimitOverride<'_> {
        let (mut limit, shorter) = (self.limit(), Limit::new(what, Some(length), ""));
        let earlier = limit.clone();
        if earlier.deadline.is_none() || shorter.deadline < earlier.deadline {
            *limit = shorter;
        }
        LimitOverride { clock: self, earlier, paused: None }
    }
}

impl Drop for LimitOverride<'_> {
    fn drop(&mut self) {
        let mut earlier = std::mem::take(&mut self.earlier);
        let pause = self.paused.map_or(Duration::ZERO, |since| since.elapsed());
        earlier.deadline = earlier.deadline.and_then(|deadline| deadline.checked_add(pause));
        *self.clock.limit() = earlier;
    }
}
