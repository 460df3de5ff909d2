//! Scopes, revoked tokens, confidential issues and the rate limit.

use serde_json::json;

use super::statuses_at;
use crate::harness::{
    QUICK, Scratch, assert_has, assert_lacks,
    forge::{CodeHost, GitLab, Person, Service, Site, Tracker},
};

#[tokio::test]
async fn doctor_names_the_scope_that_a_token_lacks() {
    // The first token may read the API, and GitLab refuses the second at every call.
    for scope in ["read_api", "write_repository"] {
        let scratch = Scratch::new();
        let gitlab = GitLab::start(&scratch).await;
        let token: String = gitlab.fake.ask("issueToken", json!([Person::Bot.login(), [scope]])).await;
        let site = Site::on(scratch, gitlab, "", QUICK, &[("GITLAB_TOKEN", &token)]).await;

        let report = site.cli.run(&["doctor"]).await.exits(1).text();

        assert_has(&report, &["lacks the scope `api`"]);
        assert_lacks(&report, &token);
    }
}

#[tokio::test]
async fn doctor_says_that_a_token_was_revoked() {
    let site = Site::<GitLab>::start("", QUICK).await;
    site.forge.fake.act("setRevoked", json!([site.forge.token().1, true])).await;
    assert_has(&site.cli.run(&["doctor"]).await.exits(1).text(), &["revoked"]);
}

#[tokio::test]
async fn the_rate_limit_loses_and_doubles_nothing() {
    let routes = ["GET ~/issues", "GET ~/issues/:iid", "POST ~/issues/:iid/notes", "POST ~/merge_requests"];
    let site = Site::<GitLab>::start("", QUICK).await;
    site.forge.fake.act("limitRate", json!(routes)).await;

    let (issue, task) = site.hand_over().await;
    site.published(&task, 1).await;
    site.says(issue, "drover:status").await;
    site.catches_up(issue).await;

    for route in routes {
        assert!(statuses_at(&site.forge, route).await.contains(&429), "{route} was not refused");
    }
    let statuses = site.said(issue, "drover:status").await.len();
    assert_eq!((site.task_count().await, site.forge.pulls().await.len(), statuses), (1, 1, 1));
    assert_eq!(task.route().await, "implement verify deliver");
}

#[tokio::test]
async fn the_label_starts_no_task_on_a_confidential_issue() {
    let site = Site::<GitLab>::start("", QUICK).await;
    let issue = site.forge.open_issue(Person::Maintainer, "Close the hole", "Anyone can log in.").await;
    site.forge.fake.act("makeConfidential", json!([issue])).await;

    site.forge.label(issue).await;

    site.says(issue, "the issue is confidential").await;
    assert_eq!(site.task_count().await, 0);
}
