//! Which task goes first, and where. The reasons that concern agents are in `outcomes`.

use drover::v1::*;

use crate::harness::{Worker, *};

const HELD: &str = r#"gate "task-$DROVER_TASK_ID"; usual"#;

async fn starts(world: &World) -> Vec<String> {
    world.database.sql("SELECT task_id FROM jobs ORDER BY start_time").await
}

async fn submit_elsewhere(world: &World, settings: &str) -> TaskHandle {
    let (repo, settings) = (world.origin.url().into(), world.agent.settings(settings));
    world.api.projects().create_project(CreateProjectRequest { name: "other".into(), repo, settings }).await.unwrap();
    let request = CreateTaskRequest { project: "other".into(), title: "Other work".into(), ..Default::default() };
    world.task(&world.api.tasks().create_task(request).await.unwrap().into_inner().id)
}

#[tokio::test]
async fn a_task_waits_for_a_worker_with_every_label_that_its_project_requires() {
    let mut world = World::without_workers(&format!("{QUICK}worker_labels = {{ os = 'mac', gpu = 'yes' }}")).await;
    world.add_worker("partly", &[("DROVER_LABEL", "os=mac,gpu=no")]).await;
    let task = world.submit_with(&["--priority", "50"]).await;

    assert_has(&task.queues("NO_WORKER").await, &["--label os=mac", "--label gpu=yes"]);
    submit_elsewhere(&world, IMPLEMENT_ONLY).await.completes().await;
    world.add_worker("wholly", &[("DROVER_LABEL", "os=mac,gpu=yes,more=too")]).await;

    task.completes().await;
    assert_eq!(task.workers().await, ["wholly"; 3]);
}

#[tokio::test]
async fn a_point_of_priority_is_worth_ten_minutes_of_waiting() {
    let mut world = World::without_workers(IMPLEMENT_ONLY).await;
    let last = world.submit().await;
    for priority in ["0", "2", "3"] {
        world.submit_with(&["--priority", priority]).await;
    }
    world.database.sql("UPDATE tasks SET rank = rank - interval '25 minutes' WHERE id = 2").await;

    world.add_worker("first", &[("DROVER_SLOTS", "1")]).await;

    last.completes().await;
    assert_eq!(starts(&world).await, ["4", "2", "3", "1"]);
}

#[tokio::test]
async fn a_projects_cap_holds_across_replicas() {
    let mut world = World::without_workers(&format!("{IMPLEMENT_ONLY}limits.running_jobs = 2")).await;
    let other = world.replica("other", "60s").await;
    world.add_worker("first", &[("DROVER_SLOTS", "1")]).await;
    world.add_worker("second", &[("DROVER_SERVER", &other.url), ("DROVER_SLOTS", "4")]).await;
    world.agent.on("implement", "gate working; usual");

    let tasks = world.submit_many(12).await;
    assert_has(&tasks[11].queues("PROJECT_BUSY").await, &["limits.running_jobs"]);
    world.agent.open("working");

    for task in &tasks {
        task.completes().await;
    }
    let most_at_once = "SELECT max((SELECT count(*) FROM jobs
        WHERE start_time <= this.start_time AND end_time > this.start_time)) FROM jobs this";
    assert_eq!(world.database.sql(most_at_once).await, ["2"]);
}

#[tokio::test]
async fn a_worker_takes_no_more_of_a_projects_jobs_than_the_project_allows() {
    let mut world = World::start(&format!("{IMPLEMENT_ONLY}limits.jobs_per_worker = 1")).await;
    world.agent.on("implement", HELD);
    let tasks = world.submit_many(2).await;
    world.agent.reaches("task-1").await;

    assert_has(&tasks[1].queues("NO_FREE_SLOT").await, &["limits.jobs_per_worker"]);
    submit_elsewhere(&world, IMPLEMENT_ONLY).await;
    world.agent.reaches("task-3").await;
    world.add_worker("second", &[]).await;

    world.agent.reaches("task-2").await;
    assert_eq!(tasks[1].workers().await, ["second"]);
}

#[tokio::test]
async fn a_free_slot_goes_to_the_project_with_the_fewest_running_jobs() {
    let world = World::start(IMPLEMENT_ONLY).await;
    world.agent.on("implement", HELD);
    let backlog = world.submit_many(4).await;
    world.agent.reaches("task-1").await;
    world.agent.reaches("task-2").await;
    submit_elsewhere(&world, IMPLEMENT_ONLY).await.queues("NO_FREE_SLOT").await;

    world.agent.open("task-1");

    world.agent.reaches("task-5").await;
    assert!(backlog[2].jobs().await.is_empty());
}

#[tokio::test]
async fn a_task_that_a_worker_has_room_for_is_starting() {
    let world = World::without_workers(IMPLEMENT_ONLY).await;
    let other = world.replica("other", "60s").await;
    let _worker = Worker::start(&world.scratch, &world.server, "first", &[("DROVER_SERVER", &other.url)]).await;
    other.process.signal(Signal::STOP);

    let task = world.submit().await;

    task.queues("STARTING").await;
    other.process.signal(Signal::CONT);
    task.completes().await;
}
