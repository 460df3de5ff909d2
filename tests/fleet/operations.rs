//! Draining workers, stopping servers and retention.

use drover::v1::*;

use super::{holds, pause, replica, variables, workers_of};
use crate::harness::*;

#[tokio::test]
async fn a_drained_worker_finishes_its_job_takes_no_other_and_serves_again_when_restarted() {
    let mut world = World::without_workers(IMPLEMENT_ONLY).await;
    let other = replica(&world, "other", "60s").await;
    world.add_worker("first", &[("DROVER_SERVER", &other.url)]).await;
    world.agent.on("implement", "gate working; usual");
    let running = world.submit().await;
    world.agent.reaches("working").await;

    assert_has(&world.cli.run(&["worker", "drain", "first"]).await.ok(), &["draining"]);
    world.workers[0].process.prints("draining").await;
    let later = world.submit().await;
    later.queues("NO_WORKER").await;
    world.agent.open("working");

    world.workers[0].process.ends().await.ok();
    assert_eq!(running.outcomes("implement").await, [Outcome::Succeeded]);
    assert!(later.jobs().await.is_empty());
    world.workers[0].restart().await;
    later.completes().await;
    world.cli.run(&["worker", "drain", "nobody"]).await.refused(&["nobody"]);
}

async fn a_job_is_handed_on(env: &[(&str, &str)], drain: impl AsyncFnOnce(&World)) {
    let mut world = World::without_workers(&format!("{QUICK}limits.tries = 1")).await;
    world.add_worker("first", env).await;
    world.agent.on_try("implement", 1, "usual; gate working");
    let task = world.submit().await;
    world.agent.reaches("working").await;
    world.add_worker("second", &[]).await;

    drain(&world).await;

    world.workers[0].process.ends().await.ok();
    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    assert_eq!(task.outcomes("implement").await, [Outcome::Stopped, Outcome::Succeeded]);
    assert_eq!(workers_of(&task).await[..2], ["first", "second"]);
}

#[tokio::test]
async fn a_job_that_outlasts_a_drain_command_goes_on_elsewhere() {
    a_job_is_handed_on(&[], async |world| {
        world.cli.run(&["worker", "drain", "first", "--timeout", "200ms"]).await.ok();
    })
    .await;
}

#[tokio::test]
async fn a_job_that_outlasts_the_drain_on_sigterm_goes_on_elsewhere() {
    let terminate = async |world: &World| world.workers[0].process.signal(Signal::TERM);
    a_job_is_handed_on(&[("DROVER_DRAIN_TIMEOUT", "200ms")], terminate).await;
}

#[tokio::test]
async fn the_server_stops_although_the_other_ends_of_its_streams_are_frozen() {
    let mut world = World::start(IMPLEMENT_ONLY).await;
    world.agent.on("implement", "echo thinking; gate working; usual");
    let task = world.submit().await;
    let mut follower = world.cli.start(&["logs", &task.id, "--follow"]);
    follower.prints("thinking").await;
    let signal_both = |signal| [&follower, &world.workers[0].process].map(|process| process.signal(signal));
    signal_both(Signal::STOP);

    world.server.process.signal(Signal::TERM);

    world.server.process.ends().await.ok();
    signal_both(Signal::CONT);
    world.server.restart().await;
    world.agent.open("working");
    assert_has(&follower.ends().await.ok(), &["Completed"]);
    assert_eq!(task.outcomes("implement").await, [Outcome::Succeeded]);
}

#[tokio::test]
async fn logs_and_checkpoints_go_each_at_its_own_time_and_only_once_their_task_has_ended() {
    let mut world = World::start(QUICK).await;
    world.agent.on("implement", r#"echo thinking; usual; gate "task-$DROVER_TASK_ID""#);
    let (ended, paused) = (world.submit().await, world.submit().await);
    for (task, directive) in [(&paused, "pause"), (&ended, "cancel")] {
        world.agent.reaches(&format!("task-{}", task.id)).await;
        pause(task).await;
        if directive == "cancel" {
            task.direct(directive, &[]).await;
        }
    }
    let checkpoints = "SELECT DISTINCT task_id FROM checkpoints ORDER BY 1";
    assert_eq!(world.database.sql(checkpoints).await, ["1", "2"]);

    world.server.env = variables(&[("DROVER_KEEP_CHECKPOINTS", "100ms")]);
    world.server.restart().await;
    eventually("a checkpoint goes", async || world.database.sql(checkpoints).await == ["2"]).await;
    assert_has(&ended.log().await, &["thinking"]);

    world.server.env = variables(&[("DROVER_KEEP_LOGS", "100ms")]);
    world.server.restart().await;
    eventually("a log goes", async || holds(&world, "count(*) = 0 FROM log_chunks WHERE task_id = 1").await).await;
    assert_has(&ended.log().await, &[" - implement - This log was removed when its retention ended\n"]);
    assert_has(&paused.log().await, &["thinking"]);

    world.agent.open("task-2");
    paused.direct("resume", &[]).await;
    assert_eq!(paused.delivers("work.txt").await, "try 1\ntry 2");
}
