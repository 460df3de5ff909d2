//! A private repository that only the server's credential reaches, from the worker's side and the CLI's.

use crate::harness::{
    forge::{Forge, Gitea, Person, Site},
    *,
};

#[tokio::test]
async fn the_lent_credential_is_masked_and_never_reaches_the_users_own_helper() {
    let mut site = Site::<Gitea>::start("", QUICK).await;
    let (calls, (_, token)) = (site.scratch.path("helper-calls"), site.forge.token());
    let settings = site.scratch.path("own-settings");
    write(&settings, format!("[credential]\nhelper = \"!tee {} #\"\n", calls.display()));
    site.workers.clear();
    site.add_worker("second", &[("GIT_CONFIG_GLOBAL", settings.to_str().unwrap())]).await;
    site.agent.on("implement", &format!("usual; echo I found {token}"));

    let task = site.submit().await;

    let pull = site.published(&task, 1).await;
    assert_eq!(site.origin.show(&site.fetch(&pull.branch), "work.txt"), "try 1");
    assert_has(&task.log().await, &["I found [masked]"]);
    assert!(!calls.exists());
}

#[tokio::test]
async fn an_issue_is_submitted_by_its_address_and_shown_with_its_pull_request() {
    let site = Site::<Gitea>::start("", QUICK).await;
    let issue = site.forge.open_issue(Person::Maintainer, "Do the work", "Write work.txt.").await;

    let id = site.cli.run(&["submit", "--issue", &site.forge.issue_url(issue)]).await.ok();

    let task = site.task(id.trim());
    let waited = task.drover("wait", &[]).await.ok();
    let shown = task.get().await;
    for view in [waited, task.drover("show", &[]).await.ok()] {
        assert_has(&view, &[&shown.issue_url, &shown.pr_url, "CI"]);
    }
    assert_has(&site.cli.run(&["list"]).await.ok(), &[&format!("#{issue} "), &format!("#{} ", shown.pr_number)]);
}

#[tokio::test]
async fn what_is_wrong_with_a_forge_warns_as_a_project_is_added_and_fails_the_doctor() {
    let site = Site::<Gitea>::start("", QUICK).await;
    let config = site.scratch.arg("other.toml");
    write(&config, format!("[forge]\n{}\ntoken_env = 'UNSET_TOKEN'", site.forge.settings()));

    let added = site.cli.run(&["project", "add", "other", "--repo", &site.forge.git_url(), "--config", &config]).await;

    assert_has(&added.exits(0).text(), &["warning", "UNSET_TOKEN"]);
    let findings = site.cli.run(&["doctor"]).await.exits(1).text();
    let line = |project| findings.lines().find(|line| line.contains(project)).unwrap();
    assert_has(line("project other"), &["FAIL", "UNSET_TOKEN"]);
    assert!(line("project demo").starts_with("ok"), "{findings}");
    let refused = site.cli.run(&["submit", "--project", "other", "Do the work"]).await.ok();
    assert_has(&site.task(refused.trim()).blocks("REPOSITORY_UNUSABLE").await, &["UNSET_TOKEN"]);
}

#[tokio::test]
async fn run_in_a_checkout_with_a_forge_ends_with_the_pull_request() {
    let scratch = Scratch::new();
    let (forge, repo, agent) =
        (Gitea::start(&scratch).await, Repo::new(&scratch, "repo"), Agent::new(&scratch, "agent"));
    repo.commit(&[("drover.toml", &agent.settings(&format!("{QUICK}[forge]\n{}", forge.settings())))]);
    repo.git(&["push", &forge.maintainer_remote(), "main"]);
    repo.git(&["remote", "add", "origin", &forge.git_url()]);
    let (variable, token) = forge.token();

    let shown = Cli::new(&scratch).inside(&repo.path).with(variable, &token).run(&["run", "Do the work"]).await.ok();

    let [pull] = forge.pulls().await.try_into().unwrap();
    assert_has(&shown, &[&pull.branch, &format!("/pulls/{}", pull.number)]);
    assert!(repo.task_branches().is_empty());
}
