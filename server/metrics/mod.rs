//! Prometheus metrics. All but the times of database calls are read from the database, so every replica gives the
//! same values, and a restart resets none.

mod metric_set;

use std::time::Duration;

use async_trait::async_trait;
use drover::{convert, v1};
use metric_set::MetricSet;

use crate::server::{
    runtime::{Loop, Next, Topic},
    services::Services,
    store::{LANES, MetricRows, Store, StoreError},
};

const FOLD_EVERY: Duration = Duration::from_secs(30);
const OUTCOMES_TO_ALERT_ON: [&str; 2] = ["failed", "lost"];

/// The text of a scrape, about the projects that the caller `sees`.
pub async fn scrape(services: &Services, sees: impl Fn(&str) -> bool) -> Result<String, StoreError> {
    let mut readings = services.store.readings().await?;
    readings.projects.retain(|(name, _)| sees(name));
    readings.tasks.retain(|row| sees(&row.project));
    readings.jobs.retain(|row| sees(&row.project));
    readings.outbox.retain(|row| sees(&row.project));
    let workers = services.store.workers("", i64::MAX, services.lease).await?;

    let mut metrics = MetricSet::default();
    metrics.gauge("build_info", "The release of the replica that answers").add(&[("version", drover::VERSION)], 1.0);
    tasks(&mut metrics, &readings);
    jobs(&mut metrics, &readings);
    outbox(&mut metrics, &readings);
    fleet(&mut metrics, &workers);
    Ok(metrics.into_text(services.store.call_metrics()))
}

fn tasks(metrics: &mut MetricSet, MetricRows { projects, tasks, .. }: &MetricRows) {
    for (name, is_paused) in projects {
        let labels = [("project", name.as_str())];
        let own = || tasks.iter().filter(|row| row.project == *name);
        // No number of workers would shorten a paused project's queue.
        let awaiting = || own().filter(|_| !is_paused);
        metrics
            .gauge("queued_tasks", "Tasks that await a worker, or room under the project's caps")
            .add(&labels, awaiting().map(|row| row.due).sum());
        metrics
            .gauge("queue_age_seconds", "The longest that one of the queued tasks has awaited a worker")
            .add(&labels, awaiting().map(|row| row.longest_wait).fold(0.0, f64::max));
        metrics.gauge("leases", "Jobs that workers hold").add(&labels, own().map(|row| row.leased).sum());
    }
    let live = metrics.gauge("tasks", "Tasks that have not ended");
    for row in tasks {
        live.add(&[("project", &row.project), ("state", &row.state), ("reason", &row.reason)], row.count);
    }
}

fn jobs(metrics: &mut MetricSet, MetricRows { jobs, .. }: &MetricRows) {
    for row in jobs {
        let (project, phase) = (("project", row.project.as_str()), ("phase", row.phase.as_str()));
        let ended = metrics.counter("jobs", "Jobs that have ended");
        ended.add(&[project, phase, ("outcome", &row.outcome)], row.count);
        // Prometheus sees no increase in the first sample of a series.
        OUTCOMES_TO_ALERT_ON.into_iter().for_each(|outcome| ended.add(&[project, phase, ("outcome", outcome)], 0.0));
        metrics.counter("spend_usd", "What agents reported to have spent").add(&[project, phase], row.cost_usd);
        let tokens = metrics.counter("agent_tokens", "The tokens that agents reported");
        tokens.add(&[project, ("direction", "input")], row.input_tokens);
        tokens.add(&[project, ("direction", "output")], row.output_tokens);
        if row.outcome == "succeeded" {
            let times = metrics.histogram("phase_seconds", "How long successful jobs took");
            times.observe(&[project, phase], row.bucket, row.count, row.seconds);
        }
    }
}

fn outbox(metrics: &mut MetricSet, MetricRows { projects, outbox, .. }: &MetricRows) {
    for ((name, _), lane) in projects.iter().flat_map(|project| LANES.map(|lane| (project, lane))) {
        let labels = [("project", name.as_str()), ("lane", lane)];
        let row = outbox.iter().find(|row| row.project == *name && row.lane == lane);
        let (count, failing, lag) = row.map(|row| (row.count, row.failing, row.lag)).unwrap_or_default();
        metrics.gauge("outbox_calls", "Calls that are owed to a forge or a receiver").add(&labels, count);
        metrics.gauge("outbox_failing_calls", "Owed calls whose last try failed").add(&labels, failing);
        metrics.gauge("outbox_lag_seconds", "The longest that a call has been owed").add(&labels, lag);
    }
}

fn fleet(metrics: &mut MetricSet, workers: &[v1::Worker]) {
    let in_state = |state| workers.iter().filter(move |worker| worker.state() == state);
    for state in [v1::WorkerState::Online, v1::WorkerState::Draining, v1::WorkerState::Offline] {
        let word = convert::word(state.as_str_name());
        metrics
            .gauge("workers", "Workers that the server knows")
            .add(&[("state", &word)], in_state(state).count() as f64);
    }
    let online = || in_state(v1::WorkerState::Online);
    metrics.gauge("slots", "The slots of online workers").add(&[], online().map(|it| f64::from(it.slots)).sum());
    let benched = metrics.gauge("benched_workers", "Online workers that do not offer one of their agents");
    for (cause, limited) in [("limited", true), ("unfit", false)] {
        let count = online().filter(|worker| worker.benches.iter().any(|bench| bench.limited == limited)).count();
        benched.add(&[("cause", cause)], count as f64);
    }
}

/// Keeps a scrape cheap however many jobs end.
pub struct FoldTotals(pub Store);

#[async_trait]
impl Loop for FoldTotals {
    fn topic(&self) -> Topic {
        Topic::JobTotals
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        self.0.fold_job_totals().await.map(|()| Next::After(FOLD_EVERY))
    }
}
