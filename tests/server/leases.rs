//! Who may run a job: slots, heartbeats, expiry and fencing.

use drover::{artefact::PRD, v1::*};
use sha2::{Digest, Sha256};
use tonic::Code;

use crate::harness::*;

#[tokio::test]
async fn a_queued_task_says_why_and_a_worker_runs_no_more_jobs_than_it_has_slots() {
    let mut world = World::without_workers(IMPLEMENT_ONLY).await;
    world.agent.on("implement", r#"gate "task-$DROVER_TASK_ID"; usual"#);
    let (first, ordinary) = (world.submit().await, world.submit().await);
    first.queues("NO_WORKER").await;

    world.add_worker("first", &[("DROVER_SLOTS", "1")]).await;
    world.agent.reaches("task-1").await;
    let urgent = world.submit_with(&["--priority", "50"]).await;
    urgent.queues("NO_FREE_SLOT").await;
    world.agent.open("task-1");

    world.agent.reaches("task-3").await;
    ordinary.queues("NO_FREE_SLOT").await;
    assert!(ordinary.jobs().await.is_empty());
}

#[tokio::test]
async fn a_second_worker_takes_the_next_phase_from_the_checkpoint() {
    let mut world = World::start("checks = ['./run.sh']").await;
    world.agent.on("implement", "usual; printf '#!/bin/sh\\ntest -s work.txt\\n' >run.sh; chmod +x run.sh; gate done");
    world.agent.on("review", r#"test -s "$DROVER_TASK_DIR/plan/plan.md" && test -s work.txt && usual"#);
    let task = world.submit().await;
    world.agent.reaches("done").await;

    world.workers[0].process.signal(Signal::TERM);
    eventually("it drains", async || world.listed_worker("first").await.state() == WorkerState::Draining).await;
    world.agent.open("done");
    world.workers[0].process.ends().await.ok();
    std::fs::remove_dir_all(&world.workers[0].data).unwrap();
    assert!(world.origin.task_branches().is_empty(), "nothing is pushed before it is checked");
    world.add_worker("second", &[]).await;

    assert_eq!(task.delivers("work.txt").await, "try 1");
    let workers = task.workers().await;
    assert_eq!(workers, ["first", "first", "first", "second", "second", "second"]);
}

#[tokio::test]
async fn an_interrupted_worker_hands_on_its_unfinished_work() {
    let mut world = World::start(QUICK).await;
    world.agent.on_try("implement", 1, "usual; gate working");
    let task = world.submit().await;
    world.agent.reaches("working").await;

    world.workers[0].process.interrupt();
    world.workers[0].process.ends().await.ok();
    world.add_worker("second", &[]).await;

    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    assert_eq!(task.outcomes("implement").await, [Outcome::Stopped, Outcome::Succeeded]);
}

#[tokio::test]
async fn heartbeats_keep_a_lease_alive_while_a_silent_one_expires() {
    let mut world = World::on(Database::new().await, "10s", "phases = ['refine']").await;
    world.agent.on("refine", r#"test "$DROVER_TASK_ID" = 2 || gate working; usual"#);
    world.add_worker("first", &[("DROVER_SLOTS", "1")]).await;
    let kept = world.submit().await;
    world.agent.reaches("working").await;

    let mut silent = FakeWorker::join(&world.server, "silent").await;
    let dropped = world.submit().await;
    silent.lease().await;
    eventually("the later lease expires", async || dropped.outcomes("refine").await[0] == Outcome::Lost).await;
    drop(silent);
    world.agent.open("working");

    kept.completes().await;
    assert_eq!(kept.outcomes("refine").await, [Outcome::Succeeded]);
}

#[tokio::test]
async fn a_heartbeat_renews_the_jobs_that_it_names_without_writing_them_and_another_expires() {
    let world = World::on(Database::new().await, "3s", IMPLEMENT_ONLY).await;
    let tasks = world.submit_many(2).await;
    let hello = Hello { slots: 2, ..FakeWorker::hello("fake") };
    let mut worker = FakeWorker::say_hello(&world.server, hello).await.unwrap();
    let (kept, dropped) = (worker.lease().await, worker.lease().await);
    let row = async || world.database.sql("SELECT xmin FROM jobs WHERE task_id = 1").await;
    let as_leased = row().await;

    worker.send_heartbeat(&[&kept, &dropped]).await;
    eventually("the job that is no longer named expires", async || {
        worker.send_heartbeat(&[&kept]).await;
        tasks[1].outcomes("implement").await[0] == Outcome::Lost
    })
    .await;

    assert_eq!(tasks[0].outcomes("implement").await, [Outcome::Unspecified]);
    assert_eq!(row().await, as_leased);
}

#[tokio::test]
async fn a_worker_whose_row_is_locked_keeps_its_lease_and_delays_no_other() {
    let world = World::without_workers(IMPLEMENT_ONLY).await;
    world.submit_many(2).await;
    let mut locked = FakeWorker::join(&world.server, "locked").await;
    let first = locked.lease().await;
    let mut other = FakeWorker::join(&world.server, "other").await;
    let second = other.lease().await;
    let _lock = world.database.leave_open("SELECT FROM workers WHERE name = 'locked' FOR UPDATE").await;
    let now = world.database.sql("SELECT now()").await.remove(0);

    locked.send_heartbeat(&[&first]).await;
    other.send_heartbeat(&[&second]).await;

    let renewed = format!("SELECT 1 FROM leases WHERE renew_time > '{now}'");
    eventually("both leases are renewed", async || world.database.sql(&renewed).await.len() == 2).await;
}

#[tokio::test]
async fn whatever_an_expired_job_sends_changes_nothing() {
    let mut world = World::on(Database::new().await, "3s", "phases = ['refine']\nlimits.tries = 1").await;
    world.agent.on("refine", "gate working; usual");
    let mut late = FakeWorker::join(&world.server, "late").await;
    let task = world.submit().await;
    let lease = late.lease().await;
    world.cli.run(&["project", "pause", "demo"]).await.ok();
    eventually("the lease expires", async || task.outcomes("refine").await[0] == Outcome::Lost).await;
    // The next job gets a lease that no busy machine outlasts.
    world.server.lease = "60s".into();
    world.server.restart().await;
    world.cli.run(&["project", "resume", "demo"]).await.ok();
    world.add_worker("first", &[]).await;
    world.agent.reaches("working").await;

    refusal(late.append_log(&lease, 0, "A stale line\n").await, Code::Aborted, "JOB_SUPERSEDED");
    let download = late
        .api
        .leases()
        .download_checkpoint(DownloadCheckpointRequest { job: lease.job.clone(), conversation: false, rival: 0 })
        .await;
    refusal(download, Code::Aborted, "JOB_SUPERSEDED");
    FakeWorker::join(&world.server, "late").await.report(success(&lease, "The stale problem")).await;
    assert_eq!(task.get().await.state(), TaskState::Running);
    world.agent.open("working");

    task.completes().await;
    assert_eq!(task.outcomes("refine").await, [Outcome::Lost, Outcome::Succeeded]);
    assert_has(&task.artefact(PRD).await.unwrap(), &["Problem 1"]);
    assert_has(task.log().await.lines().next().unwrap(), &[" - refine - Error: "]);
}

#[tokio::test]
async fn a_result_that_is_repeated_counts_once() {
    let world = World::without_workers("").await;
    let mut worker = FakeWorker::join(&world.server, "fake").await;
    let task = world.submit().await;
    let lease = worker.lease().await;

    worker.report(success(&lease, "First")).await;
    worker.report(success(&lease, "Second")).await;

    assert_eq!(worker.lease().await.phase, "plan");
    assert_has(&task.artefact(PRD).await.unwrap(), &["First"]);
    assert_eq!(task.events_of("phase_completed").await.len(), 1);
}

#[tokio::test]
async fn a_lease_has_an_artefact_that_is_too_large_to_be_read_with_the_lock() {
    let world = World::without_workers("").await;
    let mut worker = FakeWorker::join(&world.server, "fake").await;
    world.submit().await;
    let (lease, problem) = (worker.lease().await, "Long".repeat(5000));
    // The pause puts the next claim into another transaction than the result.
    world.cli.run(&["project", "pause", "demo"]).await.ok();
    worker.report(success(&lease, &problem)).await;
    world.cli.run(&["project", "resume", "demo"]).await.ok();

    let Some(lease::Action::RunAgent(run)) = worker.lease().await.action else { panic!("no agent runs") };
    assert_has(&run.prompt, &[&problem]);
}

#[tokio::test]
async fn a_worker_reaches_only_the_jobs_leased_to_it() {
    let world = World::without_workers("").await;
    let mut holder = FakeWorker::join(&world.server, "holder").await;
    let task = world.submit().await;
    let mut guessed = holder.lease().await;
    guessed.job.as_mut().unwrap().key ^= 1;
    let mut other = FakeWorker::join(&world.server, "other").await;

    refusal(other.append_log(&guessed, 0, "A line\n").await, Code::Aborted, "JOB_SUPERSEDED");
    other.report(success(&guessed, "Not mine")).await;

    assert_eq!(task.outcomes("refine").await, [Outcome::Unspecified]);
    assert_eq!(task.artefact(PRD).await, None);
}

#[tokio::test]
async fn a_workers_success_needs_its_evidence() {
    let world = World::without_workers(&format!("{QUICK}limits.tries = 1")).await;
    let mut worker = FakeWorker::join(&world.server, "fake").await;
    let task = world.submit().await;
    let lease = worker.lease().await;

    let files =
        vec![ChangedFile { path: "a".into(), action: FileAction::Added.into(), insertions: 1, ..Default::default() }];
    let committed = Committed {
        base_commit: "1".repeat(40),
        commit: "2".repeat(40),
        files,
        diff: Vec::new(),
        ..Default::default()
    };
    worker.report(JobResult { committed: Some(committed), artefacts: Vec::new(), ..success(&lease, "") }).await;

    assert_has(&task.blocks("TRIES_SPENT").await, &["checkpoint"]);
}

#[tokio::test]
async fn a_checkpoint_that_arrives_late_does_not_replace_a_newer_one() {
    let world = World::without_workers(IMPLEMENT_ONLY).await;
    let mut worker = FakeWorker::join(&world.server, "fake").await;
    world.submit().await;
    let job = worker.lease().await.job;
    let upload = async |sequence: u64, data: &str| {
        let (size_bytes, sha256) = (data.len() as i64, hex::encode(Sha256::digest(data)));
        let checkpoint = Some(Checkpoint { base_commit: "1".repeat(40), commit: "2".repeat(40), size_bytes, sha256 });
        let part = UploadCheckpointRequest {
            job: job.clone(),
            checkpoint,
            data: data.into(),
            sequence,
            is_revoked: false,
            conversation: None,
        };
        worker.api.leases().upload_checkpoint(tokio_stream::iter([part])).await
    };

    upload(2, "newer").await.unwrap();
    refusal(upload(1, "older").await, Code::Aborted, "JOB_SUPERSEDED");

    let request = DownloadCheckpointRequest { job: job.clone(), conversation: false, rival: 0 };
    let mut parts = worker.api.leases().download_checkpoint(request).await.unwrap().into_inner();
    assert_eq!(parts.message().await.unwrap().unwrap().data, b"newer");
}
