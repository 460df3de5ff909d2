//! One task over many projects.

use crate::harness::*;

#[tokio::test]
async fn a_campaign_reaches_all_its_projects_or_none_and_is_steered_as_one() {
    let world = World::start(&format!("{QUICK}limits.tries = 1")).await;
    let settings = world.scratch.file("more.toml", world.agent.settings(&format!("{QUICK}limits.tries = 1")));
    for name in ["blog", "shop"] {
        let repo = Repo::new(&world.scratch, name);
        world.cli.run(&["project", "add", name, "--repo", repo.url(), "--config", &settings]).await.ok();
    }
    let start =
        async |title: &str, more: &[&str]| world.cli.run(&[&["campaign", "start", "bump", title], more].concat()).await;
    start("Bump it", &["--project", "blog,shoop"]).await.refused(&["there is no project 'shoop'"]);
    world.cli.run(&["campaign", "show", "bump"]).await.refused(&["there is no campaign 'bump'"]);
    assert_eq!(world.database.sql("SELECT count(*) FROM tasks").await, ["0"]);

    world.agent.on_try("implement", 1, "exit 1");
    assert_eq!(start("Bump it", &["--project", "blog,shop", "--json"]).await.json()["taskCount"], 2);
    start("Something else", &["--project", "demo"]).await.refused(&["another title"]);
    let body = world.scratch.file("body.md", "Another body.");
    start("Bump it", &["--project", "demo", "--body-file", &body]).await.refused(&["another title, body"]);
    assert_eq!(start("Bump it", &["--all-projects", "--json"]).await.json()["taskCount"], 3);
    let outsider = world.submit().await;
    let members: Vec<TaskHandle> = ["1", "2", "3"].map(|id| world.task(id)).into();
    for task in members.iter().chain([&outsider]) {
        task.blocks("TRIES_SPENT").await;
    }
    assert_has(
        &world.cli.run(&["campaign", "show", "bump"]).await.ok(),
        &["3 blocked", "blog", "demo", "shop", "TRIES_SPENT"],
    );

    world.cli.run(&["retry", "--all", "--campaign", "bump"]).await.ok();
    for task in &members {
        assert_eq!(task.completes().await.campaign, "bump");
    }
    world.cli.run(&["restart", "--all", "--campaign", "bump"]).await.ok();
    world.cli.run(&["retry", "--all", "--campaign", "bumb"]).await.refused(&["there is no campaign 'bumb'"]);
    world.cli.run(&["retry", "--all", "--project", "shpo"]).await.refused(&["there is no project 'shpo'"]);
    assert_has(&world.cli.run(&["cancel", "--all", "bump"]).await.exits(2).stderr, &["every task", "--campaign"]);
    outsider.blocks("TRIES_SPENT").await;
    assert_has(&world.cli.run(&["campaign", "list"]).await.ok(), &["bump", "3 complete", "Bump it"]);

    let token = world.cli.run(&["token", "create", "ann", "--role", "viewer", "--project", "shop"]).await.ok();
    let seen = world.cli.with("DROVER_TOKEN", token.trim()).run(&["campaign", "list", "--json"]).await;
    assert_eq!(seen.json()["taskCount"], 1);

    world.cli.run(&["restart", "--all", "--project", "shop", "--state", "complete"]).await.ok();
    assert_eq!(world.database.sql("SELECT project FROM tasks WHERE progress->>'round' = '2'").await, ["shop"]);
}
