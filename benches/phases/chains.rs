//! Chains of five phases that return at once. Each is a real agent's phase to the server: it renders and stores a
//! prompt, and checks and stores an artefact.
//!
//! Hand-off: from the end of one phase's handler to the start of the next one's, with one task in flight.
//! Throughput: phases a second with all tasks submitted at once, one call each, from the first submission to the last
//! phase's end.

use std::{
    cell::Cell,
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use drover::v1::{Artefact, CreateProjectRequest, CreateTaskRequest, JobResult, Lease, Outcome};
use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::mpsc;

use crate::{
    harness::{World, eventually},
    idle_worker,
    support::{durable_world, round},
};

const PHASES: [&str; 5] = ["one", "two", "three", "four", "five"];
const WORKERS: usize = 4;
const SLOTS: i32 = 16;
const WARM_UP_TASKS: usize = 20;
const HANDOFF_TASKS: usize = 100;
const TASKS: usize = 2000;
const SUBMITTERS: usize = 16;

pub fn settings() -> String {
    let prompts: String = PHASES.iter().map(|phase| format!("phase.{phase}.prompt = 'Look.'\n")).collect();
    format!("phases = {PHASES:?}\n{prompts}")
}

pub async fn measure(with_backlog: bool) {
    let settings = settings();
    let (world, _postgres) = durable_world("30s", &settings).await;
    let mut finished = start_workers(&world).await;

    let mut gaps = Vec::new();
    for nth in 0..WARM_UP_TASKS + HANDOFF_TASKS {
        if with_backlog && nth == 1 {
            add_backlog(&world, &settings).await;
        }
        submit(&world, "demo").await;
        gaps.extend(finished.recv().await.unwrap().into_iter().filter(|_| nth >= WARM_UP_TASKS));
    }
    gaps.sort();

    let (began, left) = (Instant::now(), Cell::new(TASKS));
    let submitter = async |_| {
        while left.replace(left.get().saturating_sub(1)) > 0 {
            submit(&world, "demo").await;
        }
    };
    join_all((0..SUBMITTERS).map(submitter)).await;
    for _ in 0..TASKS {
        finished.recv().await.unwrap();
    }
    let seconds = began.elapsed().as_secs_f64();
    let unfinished = "SELECT id FROM tasks WHERE project = 'demo' AND (state <> 'complete' OR jobs <> 5) LIMIT 1";
    eventually("every task is complete, with one job a phase", async || {
        world.database.sql(unfinished).await.is_empty()
    })
    .await;

    let ms = |quantile: f64| round(gaps[(quantile * (gaps.len() - 1) as f64) as usize].as_secs_f64() * 1e3);
    let (peer, rate) =
        (if with_backlog { "drover-backlog" } else { "drover" }, (TASKS * PHASES.len()) as f64 / seconds);
    println!(
        "{}",
        json!({"peer": peer, "handoff_ms_p50": ms(0.5), "handoff_ms_p99": ms(0.99), "phases_per_s": rate as u64})
    );
}

pub async fn submit(world: &World, project: &str) {
    let request = CreateTaskRequest { project: project.into(), title: "Nothing".into(), ..Default::default() };
    world.api.tasks().create_task(request).await.unwrap();
}

/// Gives the hand-offs of each task as its last phase ends.
pub async fn start_workers(world: &World) -> mpsc::UnboundedReceiver<Vec<Duration>> {
    let (finish, finished) = mpsc::unbounded_channel();
    let running = Arc::new(Mutex::new(HashMap::<String, Vec<Instant>>::new()));
    for nth in 0..WORKERS {
        let (running, finish) = (running.clone(), finish.clone());
        let work = move |lease: Lease| {
            let (mut running, task) = (running.lock().unwrap(), &lease.job.as_ref()?.task_id);
            running.entry(task.clone()).or_default().push(Instant::now());
            if lease.phase == PHASES[PHASES.len() - 1] {
                _ = finish.send(running.remove(task)?.windows(2).map(|pair| pair[1] - pair[0]).collect());
            }
            let names = lease.outputs.into_iter().filter(|name| name != drover::artefact::QUESTION);
            let artefacts = names.map(|name| Artefact { name, content: "Nothing.".into() }).collect();
            Some(JobResult { job: lease.job, outcome: Outcome::Succeeded.into(), artefacts, ..Default::default() })
        };
        let api = world.server.api(&world.server.token("worker")).await;
        idle_worker::join(api, &format!("worker-{nth}"), SLOTS, work).await;
    }
    finished
}

/// Copies rows, to make 100,000 queued tasks that need a label which no worker has, and 200,000 complete ones with a
/// million jobs.
async fn add_backlog(world: &World, settings: &str) {
    let settings = world.agent.settings(&format!("worker_labels.gpu = 'yes'\n{settings}"));
    let project = CreateProjectRequest { name: "unmatched".into(), repo: world.origin.url().into(), settings };
    world.api.projects().create_project(project).await.unwrap();
    submit(world, "unmatched").await;
    world.task("1").completes().await;
    for (original, copies) in [(1, 200_000), (2, 100_000)] {
        let copy = format!(
            "INSERT INTO tasks SELECT copy.* FROM tasks, (SELECT nextval('task_ids') AS id FROM generate_series(1, {copies})) new,
                json_populate_record(tasks, json_build_object('id', new.id)) copy WHERE tasks.id = {original}"
        );
        world.database.sql(&copy).await;
    }
    let jobs = "INSERT INTO jobs SELECT copy.* FROM jobs, generate_series(3, 200002) id,
        json_populate_record(jobs, json_build_object('task_id', id, 'prompt', '')) copy WHERE jobs.task_id = 1";
    for statement in [jobs, "VACUUM ANALYZE", "CHECKPOINT"] {
        world.database.sql(statement).await;
    }
}
