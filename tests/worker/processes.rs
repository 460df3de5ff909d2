//! The three timers, and that no process outlives its job.

use drover::v1::{Outcome, TaskState};

use crate::harness::*;

const ONE_TRY: &str = "phases = ['implement']\nlimits.tries = 1\n";

async fn daemon(world: &World) -> i32 {
    world.agent.note("daemon").await.parse().unwrap()
}

#[tokio::test]
async fn an_agent_that_talks_for_ever_meets_the_phases_timeout() {
    let world = World::start(&format!("{ONE_TRY}phase.implement.timeout = '3s'")).await;
    world.agent.on("implement", "daemon; while :; do echo busy; sleep 0.1; done");

    let task = world.submit().await;

    task.retries_until("its agent has started", |_| world.agent.folder.join("notes/daemon").exists()).await;
    assert_has(&task.blocks("TRIES_SPENT").await, &["3s"]);
    assert!(!is_alive(daemon(&world).await));
    assert_has(task.log().await.lines().last().unwrap(), &[" - implement - Error: "]);
}

#[tokio::test]
async fn an_agent_that_goes_silent_stalls_out() {
    let world = World::start(&format!("{ONE_TRY}limits.stall_timeout = '1s'")).await;
    world.agent.on("implement", "usual; gate silent");

    let task = world.submit().await;

    assert_has(&task.blocks("TRIES_SPENT").await, &["stall_timeout"]);
    assert_lacks(&world.scratch.processes().join("\n"), "agent.sh");
}

#[tokio::test]
async fn an_agent_that_keeps_talking_outlasts_the_stall_timeout() {
    let world = World::start(&format!("{ONE_TRY}limits.stall_timeout = '2s'")).await;
    world.agent.on("implement", "for step in $(seq 25); do echo $step; sleep 0.1; done; usual");

    // A busy machine may silence one try. If output did not count, every try would stall out.
    world.submit().await.retries_until("it completes", |task| task.state() == TaskState::Complete).await;
}

#[tokio::test]
async fn an_agent_that_gives_its_result_and_never_exits_succeeds() {
    let world = World::start(&format!("{ONE_TRY}agent.output = 'claude'")).await;
    world.agent.on("implement", "usual; result 0.5; gate hanging");

    let task = world.submit().await;

    assert_eq!(task.completes().await.cost_usd, Some(0.5));
    assert!(!is_alive(world.agent.reaches("hanging").await));
}

#[tokio::test]
async fn a_check_that_hangs_meets_the_timeout() {
    let limits = "phase.verify.timeout = '2s'\nlimits = { tries = 1, revisions = 0 }";
    let world = World::start(&format!("{QUICK}checks = ['sleep 1234']\n{limits}")).await;

    let task = world.submit().await;

    task.retries_until("its check has started", |task| task.reason_code() == "CHECKS_FAILED").await;
    assert_has(&task.log().await, &["[check] timed out"]);
    assert_lacks(&world.scratch.processes().join("\n"), "sleep 1234");
}

#[tokio::test]
async fn a_daemon_dies_when_its_job_ends() {
    let world = World::start(ONE_TRY).await;
    world.agent.on("implement", "daemon; sleep 1234 & usual");

    let task = world.submit().await;
    task.completes().await;

    assert_eq!(task.outcomes("implement").await, [Outcome::Succeeded]);
    assert!(!is_alive(daemon(&world).await));
    assert_lacks(&world.scratch.processes().join("\n"), "sleep 1234");
}

#[tokio::test]
async fn a_daemon_dies_when_its_task_is_cancelled() {
    let world = World::start(ONE_TRY).await;
    world.agent.on("implement", "daemon; gate working");
    let task = world.submit().await;
    let daemon = daemon(&world).await;
    assert!(is_alive(daemon));

    task.direct("cancel", &[]).await;

    eventually("the daemon is dead", async || !is_alive(daemon)).await;
}

#[tokio::test]
async fn a_daemon_dies_when_its_worker_is_killed() {
    let mut world = World::start(ONE_TRY).await;
    world.agent.on("implement", "daemon; gate working");
    world.submit().await;
    let (daemon, agent) = (daemon(&world).await, world.agent.reaches("working").await);

    world.workers[0].process.kill();

    eventually("both are dead", async || !is_alive(daemon) && !is_alive(agent)).await;
}

#[tokio::test]
async fn no_job_starts_until_the_tasks_earlier_processes_are_dead() {
    let world = World::start(ONE_TRY).await;
    world.agent.on_try("implement", 1, "trap '' TERM INT; daemon; gate working");
    let dead = r#"! kill -0 "$(cat "$AGENT/notes/daemon")" && ! kill -0 "$(cat "$AGENT/notes/working")""#;
    world.agent.on_try("implement", 2, &format!("{dead} && usual"));
    let task = world.submit().await;
    world.agent.reaches("working").await;

    task.direct("replan", &[]).await;

    task.completes().await;
}

#[tokio::test]
async fn a_cancel_frees_the_slot_of_a_job_whose_snapshot_hangs() {
    let mut world = World::without_workers(IMPLEMENT_ONLY).await;
    world.add_worker("first", &[("DROVER_SLOTS", "1")]).await;
    world.agent.on("implement", "usual; [ $DROVER_TASK_ID != 1 ] || { mkdir sub; mkfifo sub/.gitignore; }");
    let hanging = world.submit().await;
    let is_reading = || world.scratch.processes().iter().any(|line| line.contains("add --all"));
    eventually("git reads the pipe", async || is_reading()).await;

    hanging.direct("cancel", &[]).await;

    world.submit().await.completes().await;
    assert!(!is_reading());
}
