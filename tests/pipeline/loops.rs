//! Failed checks and unmet criteria return to implement, within their counts.

use drover::{
    artefact::{self, CheckStatus, Checks},
    v1::{Outcome, Verification},
};

use crate::harness::*;

async fn check_statuses(task: &TaskHandle) -> Vec<CheckStatus> {
    let checks = Checks::parse(&task.artefact(artefact::CHECKS).await.unwrap()).unwrap();
    checks.checks.iter().map(|check| check.status).collect()
}

#[tokio::test]
async fn a_failed_check_returns_to_implement_with_the_head_and_tail_of_its_output() {
    let check = "grep -q 2 work.txt || { echo head-$((40+1)); seq 200000; echo tail-$((40+2)); exit 1; }";
    let world = World::start(&format!("{QUICK}checks = ['{check}']")).await;

    let task = world.submit().await;

    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    assert_eq!(task.route().await, "implement verify implement verify deliver");
    assert_has(&task.prompts("implement")[1], &["head-41", "tail-42"]);
    assert_lacks(&task.prompts("implement")[1], "\n100000\n");
    assert_eq!(task.events_of("revision").await[0].details["cause"], "verify");
}

#[tokio::test]
async fn a_check_that_passes_when_rerun_does_not_blame_the_agent() {
    let world = World::start("").await;
    let mark = world.scratch.arg("ran-once");
    world.configure(&format!("{QUICK}checks = ['test ! -e work.txt || test -e {mark} || ! touch {mark}']")).await;

    let task = world.submit().await;
    task.completes().await;

    assert_eq!(task.route().await, "implement verify deliver");
    assert_eq!(check_statuses(&task).await, [CheckStatus::Flaky]);
}

#[tokio::test]
async fn spent_revisions_block_and_say_whether_the_base_fails_too() {
    let world = World::start(&format!("{QUICK}checks = ['false', 'test ! -e work.txt']\nlimits.revisions = 1")).await;

    let task = world.submit().await;

    assert_has(&task.blocks("CHECKS_FAILED").await, &["false", "base", "retry"]);
    assert_eq!(task.route().await, "implement verify implement verify");
    assert_eq!(task.get().await.verification(), Verification::Failed);
    let checks = Checks::parse(&task.artefact(artefact::CHECKS).await.unwrap()).unwrap();
    assert_eq!(checks.failed().map(|check| check.fails_on_base).collect::<Vec<_>>(), [Some(true), Some(false)]);
    assert!(world.origin.task_branches().is_empty());
}

#[tokio::test]
async fn a_check_runs_only_when_its_paths_changed() {
    let checks = "checks = [{ run = 'false', paths = ['*.rs'] }, { run = 'true', paths = ['*.txt'] }]";
    let world = World::start(&format!("{QUICK}{checks}")).await;

    let task = world.submit().await;
    task.completes().await;

    assert_eq!(check_statuses(&task).await, [CheckStatus::Skipped, CheckStatus::Passed]);
}

#[tokio::test]
async fn an_agent_cannot_write_its_own_verdict_of_the_checks() {
    let world = World::start(&format!("{QUICK}checks = ['false']\nlimits.revisions = 0")).await;
    world.agent.on("implement", r#"usual; artefact review/checks.json '{"commit": "", "checks": []}'"#);

    world.submit().await.blocks("CHECKS_FAILED").await;
}

#[tokio::test]
async fn an_unmet_criterion_returns_to_implement_and_is_checked_again() {
    let world = World::start("").await;
    world.agent.on_try("review", 1, "review revise false 'The second line is missing'");

    let task = world.submit().await;

    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    assert_eq!(task.route().await, "refine plan implement verify review implement verify review deliver");
    assert_has(&task.prompts("implement")[1], &["The second line is missing"]);
    assert_eq!(task.events_of("revision").await[0].details["cause"], "review");
}

#[tokio::test]
async fn an_approval_with_an_unmet_criterion_is_none() {
    let world = World::start("limits.revisions = 1").await;
    world.agent.on("review", "review approve false 'Nothing tests it'");

    let task = world.submit().await;

    assert_has(&task.blocks("REVIEW_UNMET").await, &["Nothing tests it"]);
    assert_eq!(task.prompts("implement").len(), 2);
    assert!(world.origin.task_branches().is_empty());
}

#[tokio::test]
async fn returns_are_counted_per_kind() {
    let world = World::start("checks = ['grep -q 2 work.txt']\nlimits.revisions = 1").await;
    world.agent.on_try("review", 1, "review revise false 'Not yet'");

    assert_eq!(world.submit().await.delivers("work.txt").await, "try 1\ntry 2\ntry 3");
}

#[tokio::test]
async fn a_review_that_skips_a_criterion_fails() {
    let world = World::start("limits.tries = 1").await;
    world.agent.on("refine", r#"artefact plan/prd.json '{"problem": "p", "acceptance": ["One", "Two"]}'"#);

    let task = world.submit().await;
    task.blocks("TRIES_SPENT").await;

    assert_eq!(task.outcomes("review").await, [Outcome::Failed]);
}

#[tokio::test]
async fn review_is_told_of_edited_tests_and_of_files_outside_the_plan() {
    let world = World::start("").await;
    world.origin.commit(&[("tests/test_a.py", "assert a\n"), ("tests/test_b.py", "assert b\n")]);
    world.agent.on("implement", "usual; echo pass >tests/test_a.py; rm tests/test_b.py; echo new >tests/test_c.py");

    let task = world.submit().await;
    let change = task.completes().await.change.unwrap();

    assert_eq!(change.edited_tests, ["tests/test_a.py", "tests/test_b.py"]);
    assert_eq!(change.unplanned_files, ["tests/test_a.py", "tests/test_b.py", "tests/test_c.py"]);
    assert_has(&task.prompts("review")[0], &["tests/test_a.py", "tests/test_b.py", "tests/test_c.py"]);
}
