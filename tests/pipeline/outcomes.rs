//! The six ways in which a job does not succeed. Only a failure spends a try.

use drover::v1::Outcome::*;

use crate::harness::*;

const ONE_TRY: &str = "phases = ['implement', 'verify', 'deliver']\nlimits.tries = 1\n";

#[tokio::test]
async fn a_failed_job_is_tried_again_and_then_blocks_with_the_remedy() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", "usual; exit 7");

    let task = world.submit().await;

    assert_has(&task.blocks("TRIES_SPENT").await, &["implement", "7", "retry"]);
    assert_eq!(task.outcomes("implement").await, [Failed, Failed, Failed]);
    assert!(world.origin.task_branches().is_empty());
}

#[tokio::test]
async fn the_next_try_waits_for_its_backoff() {
    let world = World::start(&format!("{QUICK}limits.retry_backoff = '1h'")).await;
    world.agent.on("implement", r#"test "$DROVER_TASK_ID" = 2 && usual"#);
    let task = world.submit().await;
    task.queues("BACKOFF").await;

    world.submit().await.completes().await;

    assert_eq!(task.outcomes("implement").await, [Failed]);
}

#[tokio::test]
async fn a_transient_job_spends_no_try() {
    let world = World::start(ONE_TRY).await;
    world.agent.on("implement", "test $TRY = 3 || exit 75; usual");

    let task = world.submit().await;
    task.completes().await;

    assert_eq!(task.outcomes("implement").await, [Transient, Transient, Succeeded]);
}

#[tokio::test]
async fn a_remote_that_cannot_be_reached_is_transient() {
    let world = World::start(ONE_TRY).await;
    let remote = format!("http://{}/demo.git", world.scratch.dead_end());
    let config = world.scratch.file("drover.toml", world.agent.settings(ONE_TRY));
    world.cli.run(&["project", "update", "demo", "--repo", &remote, "--config", &config]).await.ok();
    let task = world.submit().await;
    eventually("a job ends", async || !task.events_of("job_ended").await.is_empty()).await;

    world.cli.run(&["project", "update", "demo", "--repo", world.origin.url()]).await.ok();

    task.completes().await;
    assert_eq!(task.outcomes("implement").await[0], Transient);
}

#[tokio::test]
async fn a_quota_notice_with_exit_0_is_limited_and_another_worker_takes_over() {
    let mut world = World::start(&format!("{ONE_TRY}agent.output = 'claude'")).await;
    let notice =
        r#"{"type":"result","subtype":"success","is_error":false,"result":"Claude AI usage limit reached|4102444800"}"#;
    world.agent.on_try("implement", 1, &format!("echo '{notice}'"));
    world.agent.on_try("implement", 2, "usual; result 0");
    let task = world.submit().await;

    task.queues("AGENT_LIMITED").await;
    assert!(world.listed_worker("first").await.benches[0].limited);
    world.add_worker("second", &[]).await;

    task.completes().await;
    assert_eq!(task.outcomes("implement").await, [Limited, Succeeded]);
}

#[tokio::test]
async fn a_worker_without_the_agents_program_is_unfit_and_says_why() {
    let world = World::start(&format!("{ONE_TRY}agent.command = ['no-such-agent']")).await;
    let task = world.submit().await;

    assert_has(&task.queues("AGENT_UNAVAILABLE").await, &["no-such-agent"]);
    assert_has(&world.cli.run(&["worker", "list"]).await.ok(), &["first", "no-such-agent"]);

    world.configure(ONE_TRY).await;
    task.completes().await;
    assert_eq!(task.outcomes("implement").await, [Unfit, Succeeded]);
}

#[tokio::test]
async fn the_job_of_a_restarted_worker_is_lost_and_spends_no_try() {
    let mut world = World::start(ONE_TRY).await;
    world.agent.on_try("implement", 1, "gate working");
    let task = world.submit().await;
    world.agent.reaches("working").await;

    world.workers[0].restart().await;

    task.completes().await;
    assert_eq!(task.outcomes("implement").await, [Lost, Succeeded]);
}

#[tokio::test]
async fn a_rejected_push_blocks_with_the_hooks_words_and_retry_runs_no_agent() {
    let world = World::start(QUICK).await;
    let hook = world.origin.path.join(".git/hooks/pre-receive");
    write(&hook, "#!/bin/sh\necho 'Frozen until Monday' >&2\nexit 1\n");
    let task = world.submit().await;

    assert_has(&task.blocks("PUSH_REJECTED").await, &["Frozen until Monday"]);
    std::fs::remove_file(hook).unwrap();
    task.direct("retry", &[]).await;

    assert_eq!(task.delivers("work.txt").await, "try 1");
    assert_eq!(task.outcomes("deliver").await, [Refused, Succeeded]);
    assert_eq!(task.route().await, "implement verify deliver deliver");
}

#[tokio::test]
async fn a_cap_on_jobs_ends_every_loop_and_only_a_directive_renews_it() {
    let world = World::start(&format!("{QUICK}limits.task_jobs = 4")).await;
    world.agent.on("implement", "test $TRY = 5 || exit 75; usual");
    let task = world.submit().await;

    task.blocks("JOBS_SPENT").await;
    assert_eq!(task.outcomes("implement").await, [Transient; 4]);

    task.direct("retry", &[]).await;
    task.completes().await;
}

#[tokio::test]
async fn time_without_progress_blocks() {
    let world = World::start(&format!("{QUICK}limits.progress_timeout = '1s'")).await;
    world.agent.on("implement", "exit 75");

    assert_has(&world.submit().await.blocks("NO_PROGRESS").await, &["retry"]);
}
