//! `worker`: lists and drains workers.

use std::time::Duration;

use anyhow::Result;
use drover::{convert, v1};

use super::Globals;
use crate::{
    api::{all_pages, call},
    output::{self, Table, format},
};

#[derive(clap::Subcommand)]
pub enum Worker {
    /// List workers
    List,
    /// Give a worker no more jobs. It exits once it has finished or handed on those that it holds
    Drain {
        name: String,
        /// How long its jobs may run on before they are handed on [default: the worker's own limit]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        timeout: Option<Duration>,
    },
}

impl Worker {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        if let Self::Drain { name, timeout } = self {
            let request = v1::DrainWorkerRequest { name, timeout: timeout.map(convert::duration) };
            let worker = call!(api.workers.drain_worker(request)).await?;
            let (state, jobs) = (convert::word(worker.state().as_str_name()), format::count(worker.job_count, "job"));
            return globals.print(&worker, &format!("Worker {} is {state}, with {jobs}", worker.name));
        }
        let workers = all_pages!(api.workers.list_workers(v1::ListWorkersRequest::default()).workers);
        if globals.json {
            return output::json_each(&workers);
        }
        Table::new(
            ["NAME", "STATE", "JOBS", "SANDBOX", "HEADROOM", "FREE DISK", "SEEN", "VERSION", "LABELS"],
            workers.iter().map(row),
        )
        .print_or("No workers. Start one with `drover-worker`, or all of drover with `drover up`.")?;
        for worker in &workers {
            for bench in &worker.benches {
                let what = if bench.agent.is_empty() { "jobs" } else { &bench.agent };
                output::line(&format!("{} does not offer {what}: {}", worker.name, bench.reason))?;
            }
        }
        Ok(())
    }
}

/// Describes, for each agent, the quota that has the least left.
fn headroom(worker: &v1::Worker) -> String {
    let of_agents = worker.headroom.chunk_by(|one, other| one.agent == other.agent);
    let tightest = of_agents.filter_map(|quotas| quotas.iter().min_by_key(|quota| quota.percent_left));
    tightest.map(|it| format!("{} {}% of {}", it.agent, it.percent_left, it.quota)).collect::<Vec<_>>().join(", ")
}

fn row(worker: &v1::Worker) -> [String; 9] {
    let mut labels: Vec<String> = worker.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    labels.sort();
    [
        worker.name.clone(),
        convert::word(worker.state().as_str_name()),
        format!("{}/{}", worker.job_count, worker.slots),
        worker.sandbox.clone(),
        headroom(worker),
        format!("{:.1} GiB", worker.free_disk_bytes as f64 / f64::from(1 << 30)),
        format!("{} ago", format::between(worker.seen_time, None)),
        worker.version.clone(),
        labels.join(","),
    ]
}
