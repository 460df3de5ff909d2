//! Times this replica's database calls.

use std::time::Duration;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels = [(&'static str, &'static str); 1];

pub struct CallMetrics {
    seconds: Family<Labels, Histogram>,
    failures: Family<Labels, Counter>,
}

impl Default for CallMetrics {
    fn default() -> Self {
        let seconds =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.001, 4.0, 9))) as fn() -> _);
        Self { seconds, failures: Family::default() }
    }
}

impl CallMetrics {
    pub(super) fn record(&self, call: &'static str, time: Duration, succeeded: bool) {
        self.seconds.get_or_create(&[("call", call)]).observe(time.as_secs_f64());
        self.failures.get_or_create(&[("call", call)]).inc_by((!succeeded).into());
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("database_call_seconds", "How long this replica's database calls took", self.seconds.clone());
        registry.register(
            "database_call_failures",
            "This replica's calls that failed or timed out",
            self.failures.clone(),
        );
    }
}
