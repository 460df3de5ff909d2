//! The database is silent, slow, read-only or away, and no job is lost.

use std::time::Duration;

use drover::v1::*;

use crate::harness::*;

/// Returns a world whose server reaches Postgres through the link, and a task whose agent waits at the gate "working".
async fn at_work(lease: &str) -> (World, Link, TaskHandle) {
    let mut world = World::on(Database::new().await, lease, QUICK).await;
    let (link, url) = world.database.link().await;
    world.server.database_url = url;
    world.server.restart().await;
    world.add_worker("first", &[]).await;
    world.agent.on("implement", r#"test "$DROVER_TASK_ID" != 1 || gate working; usual"#);
    let task = world.submit().await;
    world.agent.reaches("working").await;
    (world, link, task)
}

async fn finishes_its_first_job(world: &World, task: &TaskHandle) {
    world.agent.open("working");
    assert_eq!(task.delivers("work.txt").await, "try 1");
    assert_eq!(task.outcomes("implement").await, [Outcome::Succeeded]);
    world.submit().await.completes().await;
}

#[tokio::test]
async fn connections_that_go_silent_are_replaced() {
    let (world, link, task) = at_work("9s").await;

    link.forget_connections().await;

    finishes_its_first_job(&world, &task).await;
    assert_has(&world.server.process.stderr(), &["did not answer"]);
}

#[tokio::test]
async fn a_database_that_is_slower_than_a_lease_costs_no_job() {
    let (mut world, link, task) = at_work("4s").await;

    link.set_for(LinkState::Slow(Duration::from_secs(2)), Duration::from_secs(12)).await;

    world.server.process.prints("did not answer").await;
    finishes_its_first_job(&world, &task).await;
}

#[tokio::test]
async fn health_says_when_the_database_is_away() {
    let (world, link, task) = at_work("9s").await;
    assert!(world.server.is_serving().await);

    link.set(LinkState::Cut);
    eventually("it no longer serves", async || !world.server.is_serving().await).await;
    link.set(LinkState::Healthy);
    eventually("it serves again", async || world.server.is_serving().await).await;

    finishes_its_first_job(&world, &task).await;
}

#[tokio::test]
async fn no_read_only_connection_outlasts_a_failover_and_no_audit_entry_is_lost() {
    let (world, _link, task) = at_work("9s").await;

    world.database.set_read_only(true).await;
    let pause = PauseTaskRequest { id: task.id.clone(), ..Default::default() };
    assert_eq!(world.api.tasks().pause_task(pause).await.unwrap_err().code(), tonic::Code::Unavailable);
    eventually("it no longer serves", async || !world.server.is_serving().await).await;
    world.database.set_read_only(false).await;

    finishes_its_first_job(&world, &task).await;
    let audited = "SELECT 1 FROM audit WHERE method LIKE '%PauseTask'";
    eventually("the refused call is audited", async || world.database.sql(audited).await.len() == 1).await;
}

#[tokio::test]
async fn a_call_that_passes_its_deadline_is_cancelled_in_the_database() {
    let world = World::on(Database::new().await, "9s", "").await;
    let task = world.submit().await;
    let _lock = world.database.stall("events").await;

    let request = ListEventsRequest { task_id: task.id.clone(), ..Default::default() };
    assert_eq!(world.api.tasks().list_events(request).await.unwrap_err().code(), tonic::Code::Unavailable);

    let waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    eventually("no query waits", async || world.database.sql(waiting).await.is_empty()).await;
}
