//! What only GitHub has: Apps, rate limits, Actions logs and its webhooks. Also that the fake can fail a test.

use std::{collections::BTreeSet, time::Duration};

use drover::v1::{self, Outcome, TaskState};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{
    QUICK, Scratch, assert_has, assert_lacks, eventually,
    forge::{Ci, Forge, GitHub, Person, PullState, Site, WEBHOOK_SECRET},
    found, read, source,
};

/// Whose permissions are the usual ones, but for `differences`. Drover itself lets any file be pushed.
async fn site_with_app(differences: Value) -> Site<GitHub> {
    let scratch = Scratch::new();
    let github = GitHub::start(&scratch).await.with_app(differences).await;
    Site::on(scratch, github, "", &format!("{QUICK}protected = []"), &[]).await
}

/// Calls the repository's API with drover's token, and gives the status.
async fn call(github: &GitHub, method: Method, path: &str, body: Option<Value>) -> u16 {
    let url = format!("{}/repos/maintainer/demo/{path}", github.api);
    let request = github.http.request(method, url).header("user-agent", "tests").bearer_auth(github.token().1);
    let request = if let Some(body) = body { request.json(&body) } else { request };
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn the_fake_holds_requests_and_replies_to_githubs_description() {
    let github = GitHub::start(&Scratch::new()).await;
    github.open_issue(Person::Maintainer, "An issue", "").await;
    for (length, status) in [(65_536, 201), (65_537, 422)] {
        let body = json!({"body": "x".repeat(length)});
        assert_eq!(call(&github, Method::POST, "issues/1/comments", Some(body)).await, status);
    }
    assert_eq!(github.take_violations(), "");

    for (method, path, body, violation) in [
        (Method::GET, "tickets", None, "none of the operations"),
        (Method::GET, "issues?limit=5", None, "no parameter limit"),
        (Method::GET, "issues?state=any", None, "does not match any of"),
        (Method::POST, "pulls", Some(json!({"title": "T", "head": "x"})), "required property \"base\""),
        (Method::PUT, "pulls/1/merge", Some(json!({"head_commit_id": "abc"})), "no field head_commit_id"),
    ] {
        call(&github, method, path, body).await;
        assert_has(&github.take_violations(), &[violation]);
    }
    github.act("answerOnce", json!(["issues/get", 200, {"number": "one"}])).await;
    call(&github, Method::GET, "issues/1", None).await;
    assert_has(&github.take_violations(), &["the 200 reply", "/number"]);
}

#[tokio::test]
#[should_panic(expected = "against GitHub's description")]
async fn a_violation_fails_the_test() {
    call(&GitHub::start(&Scratch::new()).await, Method::GET, "issues?limit=5", None).await;
}

#[tokio::test]
async fn an_app_on_enterprise_pushes_with_a_fresh_narrow_token_after_the_old_ones_expire() {
    let scratch = Scratch::new();
    let github = GitHub::start_enterprise(&scratch).await.with_app(json!({})).await;
    let site = Site::on(scratch, github, "auto_merge = true", QUICK, &[]).await;
    site.agent.on("implement", "gate working; usual");
    let (issue, task) = site.hand_over().await;
    site.agent.reaches("working").await;
    site.forge.act("expireInstallationTokens", json!([])).await;
    site.agent.open("working");

    let pull = site.pull_that("is open", |_| true).await;
    site.forge.act("setStatuses", json!([[{"commit": pull.head_commit, "name": "ci", "state": "success"}]])).await;
    task.until("is complete", |task| task.state() == TaskState::Complete).await;
    assert_eq!(site.pull(pull.number).await.state, PullState::Merged);
    assert_eq!(task.route().await, "implement verify deliver");
    let authors: Vec<_> = site.forge.comments(issue).await.into_iter().map(|comment| comment.author).collect();
    assert_eq!(authors, ["drover-app[bot]"], "the App knows its own status comment, and edits it");

    let (requests, tokens) = (site.forge.requests().await, site.forge.ask::<Vec<Value>>("tokens", json!([])).await);
    let tokens: Vec<_> = tokens.iter().filter(|token| token["login"] == "drover-app[bot]").collect();
    let mut rights = Vec::new();
    for token in &tokens {
        let its_requests = requests.iter().filter(|request| token["serial"] == json!(request.token));
        let operations: BTreeSet<_> = its_requests.map(|request| request.operation.as_str()).collect();
        if let Some(operation) = operations.last().filter(|it| it.starts_with("git/")) {
            assert!(operations.iter().all(|it| it.starts_with("git/")), "the server shared it: {operations:?}");
            let contents = token["permissions"]["contents"].as_str().unwrap();
            assert_eq!(token["permissions"], json!({"metadata": "read", "contents": contents}));
            assert_eq!(token["isNarrowed"], true);
            rights.push(format!("{operation} {contents}"));
        }
    }
    rights.dedup();
    // Implement fetches and tries the push. Deliver looks at the base once more, and pushes.
    assert_eq!(rights, ["git/fetch read", "git/push write", "git/fetch write", "git/push write"]);
    let refused_git = requests.iter().filter(|request| request.operation.starts_with("git/") && request.status != 200);
    assert_eq!(refused_git.count(), 0, "git was given a stale token: {requests:#?}");
    for token in tokens {
        site.assert_never_shown(token["secret"].as_str().unwrap(), &[issue]).await;
    }
}

const ADD_WORKFLOW: &str = "mkdir -p .github/workflows; echo 'on: push' >.github/workflows/ci.yml";

#[tokio::test]
async fn an_app_that_may_change_workflows_pushes_one() {
    let site = site_with_app(json!({"workflows": "write"})).await;
    site.agent.on("implement", ADD_WORKFLOW);
    let pull = site.published(&site.submit().await, 1).await;
    assert_eq!(site.origin.show(&site.fetch(&pull.branch), ".github/workflows/ci.yml"), "on: push");
}

#[tokio::test]
async fn an_app_that_may_not_change_workflows_is_told_so() {
    let site = site_with_app(json!({})).await;
    site.agent.on("implement", ADD_WORKFLOW);
    assert_has(&site.submit().await.blocks("PUSH_REJECTED").await, &["`workflows` permission"]);
}

#[tokio::test]
async fn doctor_names_each_missing_permission() {
    for is_app in [false, true] {
        let (scratch, missing) = (Scratch::new(), json!({"pull_requests": "read", "checks": null}));
        let github = GitHub::start(&scratch).await;
        let github = if is_app { github.with_app(missing).await } else { github.with_token(missing).await };
        let site = Site::on(scratch, github, "", QUICK, &[]).await;
        let report = site.cli.run(&["doctor"]).await.exits(1).text().to_lowercase().replace('_', " ");
        assert_has(&report, &["pull requests", "checks"]);
        assert_lacks(&report, "statuses");
        assert_eq!(site.forge.pulls().await.len(), 0);
    }
}

#[tokio::test]
async fn a_repository_without_drafts_gets_a_plain_pull_request() {
    let site = Site::<GitHub>::start("ci_wait = '1h'", QUICK).await;
    site.forge.act("forbidDrafts", json!([])).await;
    site.submit().await;
    assert!(!site.pull_that("is open", |_| true).await.is_draft);
}

#[tokio::test]
async fn failures_beyond_the_first_page_reach_the_prompt_with_the_end_of_their_log() {
    let site = Site::<GitHub>::start("ci_wait = '1h'", QUICK).await;
    let task = site.submit().await;
    let commit = site.pull_that("is open", |_| true).await.head_commit;
    let log = format!("the first line\n{}assertion failed: 2 + 2 == 5\n", "compiling a crate\n".repeat(20_000));
    let run = |nth: u32| match nth {
        31 => json!({"commit": commit, "name": "check-31", "conclusion": "failure", "log": log}),
        130 => json!({"commit": commit, "name": "check-130", "conclusion": "timed_out", "summary": "Too slow"}),
        _ => json!({"commit": commit, "name": format!("check-{nth}"), "conclusion": "success"}),
    };
    site.forge.act("setCheckRuns", json!([(1..=130).map(run).collect::<Vec<_>>()])).await;
    let commit = site.published(&task, 2).await.head_commit;
    let prompt = &task.prompts("implement")[1];
    assert_has(prompt, &["check-31 failed", "assertion failed: 2 + 2 == 5", "check-130 failed", "Too slow"]);
    assert_lacks(prompt, "the first line");
    assert_lacks(prompt, "check-30");

    let status = |nth: u32| {
        let state = if nth == 101 { "error" } else { "success" };
        json!({"commit": commit, "name": format!("status-{nth}"), "state": state})
    };
    site.forge.act("setStatuses", json!([(1..=101).map(status).collect::<Vec<_>>()])).await;
    assert!(site.published(&task, 3).await.is_draft);
    assert_has(&task.prompts("implement")[2], &["status-101 failed"]);
}

#[tokio::test]
async fn writes_await_their_turn_and_no_new_task_waits_for_them() {
    let site = Site::<GitHub>::start("write_spacing = '3s'", "phases = ['plan']\nworker_labels.os = 'none'").await;
    for _ in 0..6 {
        site.hand_over().await;
    }
    let creations = async || {
        let requests = site.forge.requests().await.into_iter();
        requests.filter(|request| request.is_creation).map(|request| request.time).collect::<Vec<_>>()
    };
    // The status comments of these fill every slot that writes have.
    let is_queueing = "SELECT 1 FROM outbox WHERE lane = 'write' AND held_until > now() HAVING count(*) = 4";
    eventually("four writes await their turn", async || !site.database.sql(is_queueing).await.is_empty()).await;
    let before = creations().await.len();
    site.hand_over().await;
    assert!(creations().await.len() <= before + 1, "the look waited for the writes before it");
    let times = found("two are made", async || Some(creations().await).filter(|times| times.len() > 1)).await;
    assert!(times[1] - times[0] > 2000, "{times:?}");
}

#[tokio::test]
async fn at_either_rate_limit_calls_wait_while_leases_and_heartbeats_go_on() {
    tokio::join!(calls_wait_while_work_goes_on("primary"), calls_wait_while_work_goes_on("secondary"));
}

async fn calls_wait_while_work_goes_on(limit: &str) {
    let site = Site::<GitHub>::with_short_lease("poll = '1s'\nlook_spacing = '1s'", QUICK).await;
    let pull = site.published(&site.submit().await, 1).await;
    site.is_made_ready(&pull).await;
    let watched = site.watch_copies(pull.number, 100).await;

    // It outlasts a lease, so the job below lives only by its heartbeats.
    let reset: u64 = site.forge.ask("exhaust", json!([limit, 9])).await;
    site.make_due(&watched, Duration::ZERO).await;
    let refused = async || site.forge.requests().await.iter().filter(|request| request.status == 403).count();
    eventually("a call is refused", async || refused().await > 0).await;
    site.agent.on("implement", "gate working; usual");
    let task = site.submit().await;
    site.agent.reaches("working").await;
    assert!(GitHub::now() < reset, "the lease waited for the forge");

    eventually("the limit ends", async || GitHub::now() >= reset).await;
    eventually("each pull request is looked at", async || {
        let answered = site.forge.requests().await.into_iter().filter(|request| request.status == 200);
        let paths: BTreeSet<_> = answered.map(|request| request.path).collect();
        watched.clone().all(|number| paths.contains(&format!("/repos/maintainer/demo/pulls/{number}/reviews")))
    })
    .await;
    let mut writes = site.forge.requests().await;
    writes.retain(|request| request.time >= reset && request.is_creation);
    let is_watched = |part: &str| part.parse().is_ok_and(|number| watched.contains(&number));
    assert!(!writes.iter().any(|write| write.path.split('/').any(is_watched)), "a look wrote: {writes:#?}");
    site.agent.open("working");
    site.published(&task, 1).await;
    assert_eq!(task.outcomes("implement").await, [Outcome::Succeeded]);
    let refused = refused().await;
    assert!(refused <= 4, "only the calls that were already under way may be refused, not {refused}");
}

#[tokio::test]
async fn each_of_githubs_example_webhooks_makes_the_right_thread_due() {
    const WATCHED: i64 = 9000;
    let site = Site::<GitHub>::start("", QUICK).await;
    site.published(&site.submit().await, 1).await;
    // No look can end now, so each stays in the outbox.
    site.forge.act("exhaust", json!(["primary", 3600])).await;
    eventually("the poll waits", async || {
        let waiting = "SELECT 1 FROM outbox WHERE kind = 'poll' AND due_time > now() + interval '10 minutes'";
        !site.database.sql(waiting).await.is_empty()
    })
    .await;
    let take_due = async || site.database.sql("DELETE FROM outbox WHERE kind = 'look' RETURNING key").await;
    take_due().await;

    let index = ".tools/npm/webhooks-examples-7.6.1/node_modules/@octokit/webhooks-examples/api.github.com/index.json";
    let (mut relevant, mut ignored) = (0, 0);
    for event in serde_json::from_str::<Vec<Value>>(&read(source(index))).unwrap() {
        let name = event["name"].as_str().unwrap();
        for payload in event["examples"].as_array().unwrap() {
            let watch = async |column: &str, value: &str| {
                site.database.sql(&format!("UPDATE tasks SET pr_number = {WATCHED}, {column} = '{value}'")).await;
                Some(WATCHED)
            };
            let thread = match name {
                "issues" | "issue_comment" => payload["issue"]["number"].as_i64(),
                "pull_request"
                | "pull_request_review"
                | "pull_request_review_comment"
                | "pull_request_review_thread" => payload["pull_request"]["number"].as_i64(),
                // A check that has not ended decides nothing, even on a watched commit.
                "check_run" | "check_suite" => watch("delivered_commit", payload[name]["head_sha"].as_str().unwrap())
                    .await
                    .filter(|_| payload["action"] == "completed"),
                "status" => watch("delivered_commit", payload["sha"].as_str().unwrap())
                    .await
                    .filter(|_| payload["state"] != "pending"),
                "push" => match payload["ref"].as_str().unwrap().strip_prefix("refs/heads/") {
                    Some(branch) => watch("base", branch).await,
                    None => None,
                },
                _ => None,
            };
            let (status, reply) = site.deliver(name, "a-delivery", WEBHOOK_SECRET, &payload.to_string()).await;
            let what = format!("{name} {}: {reply}", payload["action"]);
            assert_eq!((status, reply.starts_with("ignored")), (202, thread.is_none()), "{what}");
            if let Some(thread) = thread {
                assert_eq!(take_due().await, [format!("look demo {thread}")], "{what}");
                relevant += 1;
            } else {
                ignored += 1;
            }
        }
    }
    assert!(relevant > 80 && ignored > 200, "{relevant} examples were relevant and {ignored} ignored");
    assert_eq!(take_due().await, [""; 0]);
}

#[tokio::test]
async fn auto_merge_counts_no_skipped_check_and_shows_the_forges_refusal() {
    let site = Site::<GitHub>::start("auto_merge = true\nmerge_method = 'merge'", QUICK).await;
    let task = site.submit().await;
    let pull = site.published(&task, 1).await;
    site.is_made_ready(&pull).await;
    site.forge.set_ci(&pull.head_commit, "build", Ci::Pending, "").await;
    task.until("awaits CI", |task| task.ci() == v1::Ci::Pending).await;
    let conclude = async |conclusion: &str| {
        let run = json!({"commit": pull.head_commit, "name": "build", "conclusion": conclusion});
        site.forge.act("setCheckRuns", json!([[run]])).await;
    };
    conclude("skipped").await;
    task.until("has no CI", |task| task.ci() == v1::Ci::Absent).await;
    site.catches_up(pull.number).await;
    assert_eq!(site.pull(pull.number).await.state, PullState::Open);

    site.forge.act("answerOnce", json!(["pulls/merge", 405, {"message": "An approval is required"}])).await;
    conclude("success").await;

    task.until("completes", |task| task.state() == TaskState::Complete).await;
    assert_has(&task.events_of("forge_call_failed").await[0].message, &["refuses the merge", "approval is required"]);
    assert_eq!(site.origin.tip(&format!("{}^2", site.fetch("main"))), pull.head_commit);
}

#[tokio::test]
async fn a_pull_request_that_cannot_be_read_blocks_its_task_with_the_permission() {
    let scratch = Scratch::new();
    let github = GitHub::start(&scratch).await.with_token(json!({"checks": null})).await;
    let site = Site::on(scratch, github, "", QUICK, &[]).await;

    let task = site.submit().await;

    let blocked = task.until("is blocked", |task| task.reason_code() == "FORGE_FAILED").await;
    assert_has(&blocked.reason.unwrap().message, &["checks=read", "drover retry"]);
    site.forge.close_pull(blocked.pr_number).await;
    task.until("is cancelled", |task| task.state() == TaskState::Cancelled).await;
}
