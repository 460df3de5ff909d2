//! A row that is locked or unreadable holds up its own task or project, and nothing else.

use std::time::Duration;

use drover::{
    artefact::PRD,
    server::{Background, Retention},
    v1::*,
};
use tonic::Code;

use crate::harness::*;

async fn has_logged(world: &World, task: &TaskHandle) {
    let stored = format!("SELECT 1 FROM log_chunks WHERE task_id = {}", task.id);
    eventually("its log is stored", async || !world.database.sql(&stored).await.is_empty()).await;
}

#[tokio::test]
async fn only_a_locked_task_waits_and_its_real_result_is_stored_afterwards() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", r#"echo thinking; test "$DROVER_TASK_ID" != 1 || gate working; usual"#);
    let locked = world.submit().await;
    world.agent.reaches("working").await;
    has_logged(&world, &locked).await;

    let lock = world.database.lock_task(&locked.id).await;
    world.agent.open("working");

    let pause = PauseTaskRequest { id: locked.id.clone(), ..Default::default() };
    let others = async {
        for task in world.submit_many(6).await {
            task.completes().await;
        }
    };
    let mut tasks = world.api.tasks();
    let (answer, ()) = tokio::join!(tasks.pause_task(pause), others);
    assert_has(&refusal(answer, Code::Unavailable, "ROW_LOCKED"), &["task 1"]);
    assert_eq!(locked.get().await.state(), TaskState::Running);
    let waiting = "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    let waiting = world.database.sql(waiting).await;
    assert!(waiting.len() <= 1, "{waiting:?}");

    drop(lock);
    assert_eq!(locked.delivers("work.txt").await, "try 1");
    assert_eq!(locked.outcomes("implement").await, [Outcome::Succeeded]);
}

#[tokio::test]
async fn locked_or_unreadable_tasks_at_the_head_of_the_queue_are_passed_over() {
    let mut world = World::without_workers(IMPLEMENT_ONLY).await;
    let tasks = world.submit_many(4).await;
    let lock = world.database.leave_open("SELECT FROM tasks WHERE id <= 2 FOR UPDATE").await;
    world.database.set_readable("3", false).await;

    world.add_worker("first", &[("DROVER_SLOTS", "1")]).await;
    tasks[3].completes().await;

    drop(lock);
    world.database.set_readable("3", true).await;
    for task in tasks {
        task.completes().await;
    }
}

#[tokio::test]
async fn a_locked_job_or_project_stops_no_other_task() {
    let world = World::start(IMPLEMENT_ONLY).await;
    world.agent.on("implement", r#"test "$DROVER_TASK_ID" != 1 || gate working; usual"#);
    let locked = world.submit().await;
    world.agent.reaches("working").await;

    let lock = world.database.leave_open("SELECT FROM jobs FOR UPDATE; UPDATE projects SET paused = false").await;
    world.agent.open("working");
    for task in world.submit_many(3).await {
        task.completes().await;
    }

    drop(lock);
    locked.completes().await;
    assert_eq!(locked.outcomes("implement").await, [Outcome::Succeeded]);
}

#[tokio::test]
async fn an_unreadable_task_is_listed_as_such_and_goes_on_once_it_is_repaired() {
    let mut world = World::start(QUICK).await;
    world.agent.on("implement", r#"test "$DROVER_TASK_ID" != 1 || gate working; usual"#);
    let broken = world.submit().await;
    world.agent.reaches("working").await;

    world.database.set_readable(&broken.id, false).await;
    world.agent.open("working");
    world.server.process.prints("the stored state of task 1 cannot be read").await;
    // The worker must join again while it holds the job of that task.
    world.server.restart().await;
    world.submit().await.completes().await;

    assert_has(&world.cli.run(&["list"]).await.ok(), &["Do the work"]);
    let listed = world.api.tasks().list_tasks(ListTasksRequest::default()).await.unwrap().into_inner().tasks;
    assert_eq!(Vec::from_iter(listed.iter().map(Task::reason_code)), ["", "UNREADABLE"]);
    assert_has(&broken.drover("show", &[]).await.text(), &["surprise", "upgrade this server"]);
    broken.drover("cancel", &[]).await.refused(&["task 1", "surprise"]);
    assert_eq!(world.server.process.stderr().matches("task 1 cannot be read").count(), 1);

    world.database.set_readable(&broken.id, true).await;
    assert_eq!(broken.delivers("work.txt").await, "try 1");
    assert_eq!(broken.outcomes("implement").await, [Outcome::Succeeded]);
}

#[tokio::test]
async fn a_result_that_is_repeated_while_it_cannot_be_stored_is_one_result() {
    let world = World::without_workers("").await;
    let mut worker = FakeWorker::join(&world.server, "fake").await;
    let task = world.submit().await;
    let lease = worker.lease().await;
    let refuse = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not now'; END $$;
                  CREATE TRIGGER refuse BEFORE INSERT ON artefacts FOR EACH ROW EXECUTE FUNCTION refuse()";
    world.database.sql(refuse).await;

    worker.send(success(&lease, "First")).await;
    for _ in 0..50 {
        worker.send(success(&lease, "Again")).await;
    }
    eventually("storing it fails", async || world.server.process.stderr().contains("not now")).await;
    world.database.sql("DROP TRIGGER refuse ON artefacts").await;

    assert_eq!(worker.lease().await.phase, "plan");
    assert_has(&task.artefact(PRD).await.unwrap(), &["First"]);
    assert_eq!(task.outcomes("refine").await, [Outcome::Succeeded]);
    assert_eq!(world.server.process.stderr().matches("not now").count(), 1);
}

#[tokio::test]
async fn unreadable_settings_hold_up_only_their_project_until_they_are_corrected() {
    let mut world = World::without_workers(IMPLEMENT_ONLY).await;
    let held = world.submit().await;
    let settings = world.scratch.file("drover.toml", world.agent.settings(IMPLEMENT_ONLY));
    world.cli.run(&["project", "add", "other", "--repo", world.origin.url(), "--config", &settings]).await.ok();
    world.database.sql("UPDATE projects SET settings = 'surprise = 1', version = 2 WHERE name = 'demo'").await;
    world.server.restart().await;
    world.add_worker("first", &[]).await;

    let other = world.cli.run(&["submit", "--json", "--project", "other", "Do the work"]).await.exits(0).json();
    world.task(other["id"].as_str().unwrap()).completes().await;
    assert_has(&held.queues("SETTINGS_UNREADABLE").await, &["surprise", "drover project update demo"]);
    assert_has(&world.cli.run(&["project", "list"]).await.ok(), &["demo", "other"]);
    assert_eq!(world.server.process.stderr().matches("settings of project demo").count(), 1);

    world.cli.run(&["project", "update", "demo", "--config", &settings]).await.ok();
    held.completes().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn one_pass_of_retention_goes_on_past_an_unreadable_task_and_a_locked_one() {
    let mut world = World::start(IMPLEMENT_ONLY).await;
    for task in world.submit_many(3).await {
        task.completes().await;
    }
    world.server.process.kill();
    let retention = Retention { keep_logs: Duration::from_hours(1), keep_checkpoints: Duration::ZERO };
    let mut background = Background::open(&world.database.url(), Duration::from_mins(1), retention).await.unwrap();
    let checkpoints = async || world.database.sql("SELECT DISTINCT task_id FROM upload_parts ORDER BY 1").await;
    assert_eq!(checkpoints().await, ["1", "2", "3"]);
    world.database.set_readable("1", false).await;
    let lock = world.database.lock_task("2").await;

    background.tick("retention").await.unwrap();
    assert_eq!(checkpoints().await, ["1", "2"]);

    lock.batch_execute("ROLLBACK").await.unwrap();
    world.database.set_readable("1", true).await;
    background.tick("retention").await.unwrap();
    assert!(checkpoints().await.is_empty());
}

#[tokio::test]
async fn a_schedule_goes_on_past_its_unreadable_last_task() {
    let world = World::without_workers("").await;
    let add = ["schedule", "add", "nightly", "--project", "demo", "--cron", "0 3 1 1 *", "Do the work"];
    world.cli.run(&add).await.ok();
    world.submit().await.direct("cancel", &[]).await;
    world.database.set_readable("1", false).await;

    world.database.sql("UPDATE schedules SET last_task_id = 1, next_time = now()").await;

    eventually("it submits", async || world.database.sql("SELECT id FROM tasks").await.len() == 2).await;
}
