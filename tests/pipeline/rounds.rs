//! Replan and restart begin a new round, and nothing stale comes back.

use drover::{
    artefact::{CHECKS, CONTEXT, PLAN, PRD},
    v1::*,
};
use tonic::Code;

use crate::harness::*;

const ALL_PHASES: &str = "refine plan implement verify review deliver";

/// A task that has every artefact and pull request 7, and is blocked. Its project is paused, so that the next
/// round can be seen before it runs.
async fn task_with_a_pull_request(world: &World) -> TaskHandle {
    world.configure("limits.revisions = 0").await;
    world.agent.on_try("review", 1, "review revise false 'Wrong approach'");
    let task = world.submit().await;
    task.blocks("REVIEW_UNMET").await;
    let pull = serde_json::json!({"pull": {
        "repository": {"host": "forge.invalid", "path": "ann/shop"}, "number": 7, "branch": task.get().await.branch,
        "url": "https://forge.invalid/pulls/7", "has_ci": false, "reviews_seen": [], "owed_answers": [], "last_words": [],
        "published": {"commit": "c1", "time": "2026-04-14T12:00:03Z", "ci": "failed", "is_ready": true, "ci_was_handled": true},
    }});
    world.database.sql(&format!("UPDATE tasks SET progress = (progress::jsonb || '{pull}')::json")).await;
    assert_eq!(task.get().await.pr_number, 7);
    world.cli.run(&["project", "pause", "demo"]).await.ok();
    task
}

async fn assert_new_round(world: &World, task: &TaskHandle, before: &Task) {
    let after = task.get().await;
    assert_eq!((after.pr_number, &*after.pr_branch, &*after.pr_url), (0, "", ""));
    assert_eq!((after.round, after.state(), &*after.current_phase), (2, TaskState::Queued, "refine"));
    assert_eq!(phases_in(&after, PhaseState::Pending), ALL_PHASES);
    assert_ne!(after.branch, before.branch);
    assert_eq!((task.artefact(CHECKS).await, task.artefact("review/review.json").await), (None, None));
    let outbox = world.database.sql("SELECT payload FROM outbox WHERE round = 1").await;
    assert_eq!(outbox.len(), 1, "{outbox:?}");
    assert_has(&outbox[0], &[&before.branch]);
}

#[tokio::test]
async fn replan_clears_the_plan_and_the_pull_request() {
    let world = World::start("").await;
    let task = task_with_a_pull_request(&world).await;
    let before = task.get().await;
    let on_worker = |name| world.workers[0].path(&task, name).exists();
    assert!([PRD, PLAN, CONTEXT].into_iter().all(on_worker));

    task.direct("replan", &["Use a table this time"]).await;

    assert_new_round(&world, &task, &before).await;
    for name in [PRD, PLAN, CONTEXT] {
        assert_eq!(task.artefact(name).await, None);
        eventually(&format!("{name} is gone from the worker"), async || !on_worker(name)).await;
    }
    assert_eq!((before.replan_attempt, task.get().await.replan_attempt), (0, 1));
    assert_eq!(task.events_of("replan_attempt").await[0].details["attempt"], "1");

    world.cli.run(&["project", "resume", "demo"]).await.ok();
    assert_eq!(task.delivers("work.txt").await, "try 2");
    assert_has(&task.prompts("refine")[1], &["Use a table this time"]);
    assert_has(&task.artefact(PLAN).await.unwrap(), &["Plan 2"]);
}

#[tokio::test]
async fn restart_keeps_the_plan_and_runs_no_planning_agent() {
    let world = World::start("").await;
    let task = task_with_a_pull_request(&world).await;
    let before = task.get().await;

    task.direct("restart", &[]).await;

    assert_new_round(&world, &task, &before).await;
    assert_eq!(task.get().await.replan_attempt, 0);
    world.cli.run(&["project", "resume", "demo"]).await.ok();
    assert_eq!(task.delivers("work.txt").await, "try 2");
    assert_eq!(task.route().await, format!("refine plan implement verify review {ALL_PHASES}"));
    assert_eq!((task.prompts("refine").len(), task.prompts("plan").len()), (1, 1));
    for (name, text) in [(PRD, "Problem 1"), (PLAN, "Plan 1"), (CONTEXT, "version 1")] {
        assert_has(&task.artefact(name).await.unwrap(), &[text]);
    }
}

#[tokio::test]
async fn replan_needs_no_artefacts_and_no_pull_request() {
    let mut world = World::without_workers("").await;
    let task = world.submit().await;

    task.direct("replan", &[]).await;
    world.add_worker("first", &[]).await;

    let done = task.completes().await;
    assert_eq!((done.round, done.replan_attempt), (2, 1));
    assert_eq!(task.route().await, ALL_PHASES);
}

#[tokio::test]
async fn the_same_replan_request_twice_counts_once() {
    let world = World::without_workers("").await;
    let task = world.submit().await;
    let replan = async |request_id: &str| {
        let request = ReplanTaskRequest { id: task.id.clone(), request_id: request_id.into(), ..Default::default() };
        world.api.tasks().replan_task(request).await.unwrap().into_inner()
    };

    let (first, at_once) = tokio::join!(replan("one"), replan("one"));
    assert_eq!((first.replan_attempt, at_once.replan_attempt), (1, 1));
    assert_eq!(replan("two").await.replan_attempt, 2);

    assert_eq!(replan("one").await.replan_attempt, 1, "a repeat gets the first answer");
    assert_eq!(task.get().await.replan_attempt, 2);
    assert_eq!(task.events_of("replan_attempt").await.len(), 2);
}

#[tokio::test]
async fn replan_of_a_task_that_has_ended_is_refused() {
    let world = World::start(QUICK).await;
    let task = world.submit().await;
    let done = task.completes().await;

    let request = ReplanTaskRequest { id: task.id.clone(), ..Default::default() };
    let answer = world.api.tasks().replan_task(request).await;

    assert_has(&refusal(answer, Code::FailedPrecondition, "DIRECTIVE_NOT_ALLOWED"), &["complete", "restart"]);
    assert_eq!(task.get().await, done);
}

#[tokio::test]
async fn replan_revokes_the_running_job_and_its_late_result_changes_nothing() {
    let world = World::without_workers("").await;
    let mut worker = FakeWorker::join(&world.server, "slow").await;
    let task = world.submit().await;
    let old = worker.lease().await;

    task.direct("replan", &[]).await;
    worker.is_revoked(&old).await;
    worker.report(success(&old, "The stale problem")).await;
    let new = worker.lease().await;

    assert_eq!((new.round, &*new.phase), (2, "refine"));
    assert_eq!(task.artefact(PRD).await, None);
    assert_eq!(task.outcomes("refine").await, [Outcome::Revoked, Outcome::Unspecified]);
    assert!(task.events_of("phase_completed").await.is_empty());
}

#[tokio::test]
async fn replan_ends_the_running_agent_and_starts_from_the_newest_base() {
    let world = World::start("").await;
    world.agent.on_try("implement", 1, "echo stale >stale.txt; gate working");
    let task = world.submit().await;
    let agent = world.agent.reaches("working").await;
    let newest = world.origin.commit(&[("news.txt", "news")]);

    task.direct("replan", &[]).await;

    let branch = task.completes().await.branch;
    assert!(!is_alive(agent));
    assert_eq!(world.origin.tip(&format!("{branch}^")), newest);
    assert_eq!(world.origin.files(&branch), [".gitignore", "README.md", "news.txt", "work.txt"]);
}

#[tokio::test]
async fn restart_of_an_active_task_is_refused() {
    let mut world = World::without_workers("").await;
    world.agent.on("refine", "gate working");
    let task = world.submit().await;
    task.drover("restart", &[]).await.refused(&["queued", "replan", "cancel"]);

    world.add_worker("first", &[]).await;
    world.agent.reaches("working").await;

    task.drover("restart", &[]).await.refused(&["running", "replan", "cancel"]);
    assert_eq!(task.get().await.round, 1);
}

#[tokio::test]
async fn restart_of_a_complete_task_asks_for_approval_again_and_gets_a_new_branch() {
    let world = World::start("approve_plan = true").await;
    let task = world.submit().await;
    task.awaits_approval().await;
    task.direct("approve", &[]).await;
    let first = task.completes().await;

    task.direct("restart", &[]).await;
    task.awaits_approval().await;
    task.direct("approve", &[]).await;

    assert_eq!(task.delivers("work.txt").await, "try 2");
    assert_eq!(world.origin.task_branches().len(), 2);
    assert_eq!(world.origin.tip(&first.branch), first.delivered_commit);
}

#[tokio::test]
async fn restart_runs_the_agent_again_when_the_kept_artefact_holds_a_question() {
    let world = World::start("").await;
    world.agent.on_try("plan", 1, r#"plan '"Which table?"'"#);
    let task = world.submit().await;
    task.blocks("OPEN_QUESTIONS").await;

    task.direct("restart", &[]).await;
    task.completes().await;

    assert_eq!((task.prompts("refine").len(), task.prompts("plan").len()), (1, 2));
}

#[tokio::test]
async fn a_task_that_is_blocked_for_good_goes_back_to_refine_with_its_branch_and_work() {
    let world = World::start("").await;
    let task = task_with_a_pull_request(&world).await;
    let before = task.get().await;

    task.direct("refine", &["Ask for less"]).await;

    let after = task.get().await;
    assert_eq!((after.round, &*after.current_phase, after.pr_number), (1, "refine", 7));
    assert_eq!(after.branch, before.branch);
    assert!(world.database.sql("SELECT kind FROM outbox").await.is_empty());
    world.cli.run(&["project", "resume", "demo"]).await.ok();
    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    assert_has(&task.prompts("refine")[1], &["Ask for less"]);
}
