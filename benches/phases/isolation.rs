//! What a locked row costs other tasks, how fast a change crosses replicas, and what an idle server asks.

use std::time::{Duration, Instant};

use drover::v1::{CancelTaskRequest, JobResult, Outcome, StreamLogRequest};
use tokio::time::sleep;

use crate::{
    chains,
    harness::{FakeWorker, IMPLEMENT_ONLY, Postgres, World, read},
    support::{durable_world, report, report_times},
};

pub async fn measure() {
    locked_row().await;
    across_replicas().await;
    idle().await;
}

/// The locked task's job has ended, so its result is tried again for the whole minute.
async fn locked_row() {
    let (world, _postgres) = durable_world("5m", &chains::settings()).await;
    let mut holder = FakeWorker::join(&world.server, "holder").await;
    let (locked, lease) = (world.submit().await, holder.lease().await);
    let mut finished = chains::start_workers(&world).await;
    let mut hand_offs = async |time: Duration| {
        let (start, mut gaps) = (Instant::now(), Vec::new());
        while start.elapsed() < time {
            chains::submit(&world, "demo").await;
            gaps.extend(finished.recv().await.unwrap());
        }
        gaps
    };
    report_times("hand-off with no lock", hand_offs(Duration::from_secs(15)).await);

    let _lock = world.database.lock_task(&locked.id).await;
    holder.send(JobResult { job: lease.job, outcome: Outcome::Failed.into(), ..Default::default() }).await;
    report_times("hand-off beside a locked row", hand_offs(Duration::from_mins(1)).await);
}

async fn across_replicas() {
    let (world, _postgres) = durable_world("5m", IMPLEMENT_ONLY).await;
    let other = world.replica("other", "5m").await;
    let far = other.api(&world.server.token("admin")).await;
    let (mut lines, mut directives) = (Vec::new(), Vec::new());
    let mut worker = FakeWorker::join(&world.server, "fake").await;
    for _ in 0..100 {
        let (task, lease) = (world.submit_many(1).await.remove(0), worker.lease().await);
        let request = StreamLogRequest { task_id: task.id.clone(), follow: true, ..Default::default() };
        let mut log = far.tasks().stream_log(request).await.unwrap().into_inner();
        let offset = worker.append_log(&lease, 0, "First\n").await.unwrap();
        log.message().await.unwrap();

        let start = Instant::now();
        worker.append_log(&lease, offset, "Second\n").await.unwrap();
        while !log.message().await.unwrap().unwrap().text.contains("Second") {}
        lines.push(start.elapsed());

        let start = Instant::now();
        far.tasks().cancel_task(CancelTaskRequest { id: task.id, ..Default::default() }).await.unwrap();
        worker.is_revoked(&lease).await;
        directives.push(start.elapsed());
        worker.report(JobResult { job: lease.job, ..Default::default() }).await;
    }
    report_times("a log line to another replica's follower", lines);
    report_times("a directive to another replica's worker", directives);
}

/// Counts the statements in Postgres' own log, with a real worker connected and the default lease.
async fn idle() {
    const TIME: Duration = Duration::from_secs(30);
    let postgres = Postgres::start_with("-c listen_addresses= -c log_statement=all");
    let mut world = World::on(postgres.database().await, "30s", "").await;
    world.add_worker("first", &[]).await;
    let log = world.database.sql("SHOW unix_socket_directories").await.remove(0) + "/log";
    let statements = || read(&log).lines().filter(|line| line.contains(" LOG:  ")).count();
    sleep(Duration::from_secs(2)).await;
    let before = statements();
    sleep(TIME).await;
    report("queries a second when idle", (statements() - before) as f64 / TIME.as_secs_f64());
}
