//! What agents use is counted once, and caps stop work without losing it.

use drover::v1::*;

use crate::harness::*;

/// A world in which each agent's job costs 1 dollar.
async fn costly_world(settings: &str) -> World {
    let world = World::start(&format!("agent.output = 'claude'\n{settings}")).await;
    world.agent.on("any", "usual; result 1");
    world
}

#[tokio::test]
async fn tokens_and_cost_are_kept_per_job_and_added_up() {
    let world = costly_world("").await;
    let task = world.submit().await;

    let done = task.completes().await;

    assert_eq!((done.cost_usd, done.jobs_without_cost), (Some(4.0), 0));
    let usage = Usage { cost_usd: Some(1.0), input_tokens: Some(1000), output_tokens: Some(50) };
    assert_eq!(task.jobs().await[0].usage, Some(usage));
    let rows = world.api.tasks().get_usage(GetUsageRequest::default()).await.unwrap().into_inner().rows;
    let usage = Usage { cost_usd: Some(4.0), input_tokens: Some(4000), output_tokens: Some(200) };
    assert_eq!(rows, [UsageRow { group: "demo".into(), job_count: 4, jobs_without_cost: 0, usage: Some(usage) }]);
    assert_has(&world.cli.run(&["usage"]).await.ok(), &["demo", "4.00"]);
}

#[tokio::test]
async fn the_cost_of_an_agent_that_was_killed_is_unknown_not_zero() {
    let world = costly_world(&format!("{QUICK}limits.tries = 1")).await;
    world.agent.on_try("implement", 1, "kill -KILL $$");
    let task = world.submit().await;
    task.blocks("TRIES_SPENT").await;

    assert_eq!(task.drover("show", &["--json"]).await.json().get("costUsd"), None);
    assert_has(&task.drover("show", &[]).await.ok(), &["unknown"]);

    task.direct("retry", &[]).await;
    let done = task.completes().await;
    assert_eq!((done.cost_usd, done.jobs_without_cost), (Some(1.0), 1));
}

#[tokio::test]
async fn a_running_total_is_not_counted_twice() {
    let world = costly_world(IMPLEMENT_ONLY).await;
    world.agent.on("implement", "usual; result 1; result 1.5");

    assert_eq!(world.submit().await.completes().await.cost_usd, Some(1.5));
}

#[tokio::test]
async fn a_tasks_cap_warns_once_then_stops_and_keeps_the_work() {
    let world = costly_world("limits.task_usd = 2.4").await;
    let task = world.submit().await;

    assert_has(&task.blocks("BUDGET_SPENT").await, &["task_usd"]);
    assert_eq!(task.route().await, "refine plan implement verify");
    let events = task.events().await;
    let warnings: Vec<_> = events.iter().filter(|event| event.kind == "budget_warning").collect();
    let implement_starts = events.iter().find(|event| event.kind == "job_started" && event.phase == "implement");
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].sequence <= implement_starts.unwrap().sequence + 1, "80% was passed in plan: {events:#?}");

    world.configure("agent.output = 'claude'\nlimits.task_usd = 10").await;
    task.direct("retry", &[]).await;
    assert_eq!(task.delivers("work.txt").await, "try 1");
}

#[tokio::test]
async fn no_directive_resets_the_spend() {
    let world = costly_world("limits.task_usd = 1").await;
    let task = world.submit().await;
    task.blocks("BUDGET_SPENT").await;

    for directive in ["retry", "replan"] {
        task.direct(directive, &[]).await;
        task.blocks("BUDGET_SPENT").await;
    }

    assert_eq!(task.get().await.cost_usd, Some(1.0));
}

#[tokio::test]
async fn a_projects_cap_for_the_day_or_month_stops_its_other_tasks() {
    for cap in ["day_usd", "month_usd"] {
        let world = costly_world(&format!("{QUICK}limits.{cap} = 1")).await;
        let first = world.submit().await;
        first.completes().await;

        let second = world.submit().await;

        assert_has(&second.blocks("PROJECT_BUDGET_SPENT").await, &[cap]);
        assert!(second.prompts("implement").is_empty());
        assert_eq!(first.events_of("budget_warning").await.len(), 1);
    }
}

#[tokio::test]
async fn the_spend_of_a_superseded_job_counts_once() {
    let world = World::without_workers("").await;
    let mut worker = FakeWorker::join(&world.server, "slow").await;
    let task = world.submit().await;
    let lease = worker.lease().await;
    task.direct("cancel", &[]).await;

    let usage = Some(Usage { cost_usd: Some(2.5), ..Default::default() });
    for _ in 0..2 {
        worker.report(JobResult { usage, ..success(&lease, "Too late") }).await;
    }

    let after = task.get().await;
    assert_eq!((after.state(), after.cost_usd, after.jobs_without_cost), (TaskState::Cancelled, Some(2.5), 0));
}

#[tokio::test]
async fn parallel_jobs_on_two_replicas_do_not_pass_a_cap_together() {
    let mut world = World::without_workers(&format!("{QUICK}agent.output = 'claude'\nlimits.day_usd = 1")).await;
    world.agent.on("implement", "usual; gate working; result 0.9");
    let replica = world.replica("replica", "60s").await;
    world.add_worker("first", &[("DROVER_SLOTS", "4")]).await;
    world.add_worker("second", &[("DROVER_SLOTS", "4"), ("DROVER_SERVER", &replica.url)]).await;

    let tasks = world.submit_many(8).await;

    let waiting = "SELECT id FROM tasks WHERE reason_code = 'AWAITING_ALLOWANCE'";
    eventually("seven wait", async || world.database.sql(waiting).await.len() == 7).await;
    let shown = world.task(&world.database.sql(waiting).await[0]).drover("show", &[]).await.ok();
    assert_has(&shown, &["Running jobs have reserved", "It goes on by itself"]);
    world.agent.open("working");
    let mut ends = Vec::new();
    for task in tasks {
        ends.push(task.until("settles", |task| task.is_settled()).await);
    }
    assert_eq!(ends.iter().filter_map(|task| task.cost_usd).collect::<Vec<_>>(), [0.9, 0.9]);
    assert_eq!(ends.iter().filter(|task| task.reason_code() == "PROJECT_BUDGET_SPENT").count(), 6);
}

#[tokio::test]
async fn jobs_run_side_by_side_while_their_allowances_fit_and_a_cancel_gives_one_back() {
    let settings = "agent.output = 'claude'\nlimits = { task_usd = 5, month_usd = 11 }";
    let mut world = World::without_workers(&format!("{QUICK}{settings}")).await;
    world.agent.on("implement", "usual; gate working.$DROVER_TASK_ID; result 1");
    world.add_worker("first", &[("DROVER_SLOTS", "4")]).await;
    let running = world.submit_many(2).await;
    for task in &running {
        world.agent.reaches(&format!("working.{}", task.id)).await;
    }
    let third = world.submit().await;
    third.until("waits", |task| task.reason_code() == "AWAITING_ALLOWANCE").await;

    running[0].direct("cancel", &[]).await;

    world.agent.reaches(&format!("working.{}", third.id)).await;
    assert_has(&third.events_of("task_waiting").await[0].message, &["allowance of $5.00", "reserved $10.00"]);
}

/// What Codex prints at the end of a job that read 1,000 tokens, 800 of them cached, and wrote 100.
const CODEX_ENDS: &str = r#"usual
    echo '{"type":"turn.completed","usage":{"input_tokens":1000,"cached_input_tokens":800,"output_tokens":100}}'"#;

#[tokio::test]
async fn an_agent_that_reports_no_cost_is_capped_by_tokens() {
    let world = World::start("agent.output = 'codex'\nlimits.task_tokens = 2000").await;
    world.agent.on("any", CODEX_ENDS);
    let task = world.submit().await;

    assert_has(&task.blocks("BUDGET_SPENT").await, &["2200 of 2000 tokens", "limits.task_tokens"]);
    assert_eq!(task.route().await, "refine plan");

    world.configure("agent.output = 'codex'").await;
    task.direct("retry", &[]).await;
    assert_eq!(task.completes().await.cost_usd, None);
}

#[tokio::test]
async fn prices_give_such_an_agent_a_cost_that_caps_see() {
    let prices = "agent.prices = { input = 1000, cached_input = 250, output = 6000 }";
    let world = World::start(&format!("agent.output = 'codex'\n{prices}\nlimits.task_usd = 1.5")).await;
    world.agent.on("any", CODEX_ENDS);
    let task = world.submit().await;

    assert_has(&task.blocks("BUDGET_SPENT").await, &["$2.00 of $1.50"]);
}
