//! The dashboard in Chromium, and the calls that were made for it.

mod calls;

use serde_json::json;

use crate::harness::{
    Agent, World, assert_has, assert_lacks,
    forge::{Gitea, PullState, Site},
    found,
};

const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

/// Each run costs $0.25, and puts markup wherever it can.
fn script(agent: &Agent) {
    let steps = json!({"files": [{"path": "work.txt"}], "steps": [
        {"id": "S2", "summary": MARKUP, "acceptance": ["The work is there"], "depends_on": ["S1"]},
        {"id": "S1", "summary": "Read", "acceptance": ["The work is there"]},
    ]});
    let plan = format!("artefact plan/plan.md '# Plan\n{MARKUP}'; artefact plan/context.json '{steps}'; result 0.25");
    let implement = format!(
        r#"for n in 1 2 3; do echo '{{"type":"tool_use","name":"Read","input":{{"file_path":"file'$n'.txt"}}}}'; done
           echo '{MARKUP}' | tee work.txt 'naïve notes.txt'
           [ $DROVER_TASK_ID = 1 ] || gate never
           gate log; seq -f 'line %.0f' 20000; gate end; result 0.25"#
    );
    agent.on("plan", &plan);
    agent.on_try("implement", 1, &implement);
    agent.on("review", "usual; result 0");
    agent.on("any", "usual; result 0.25");
}

#[tokio::test]
async fn a_task_goes_through_the_dashboard() {
    let settings = "approve_plan = true\nchecks = ['test -s work.txt']\nagent.output = 'claude'";
    let mut site = Site::<Gitea>::start("", settings).await;
    script(&site.agent);
    site.workers.clear();
    site.add_worker("first", &[("DROVER_SLOTS", "3")]).await;
    let plain = site.scratch.file(
        "plain.toml",
        site.agent.settings("approve_plan = true\nphases = ['plan', 'implement']\noverlap.wait = true"),
    );
    for project in ["left", "right"] {
        site.cli.run(&["project", "add", project, "--repo", site.origin.url(), "--config", &plain]).await.ok();
    }
    let mut browser = site.server.browse("tests/dashboard/story.mjs", &[("MARKUP", MARKUP)]);
    let mut reaches = async |chapter: &str| drop(browser.prints(&format!("chapter: {chapter}")).await);

    reaches("approve").await;
    reaches("lose the server").await;
    site.server.process.kill();
    site.agent.open("log");
    reaches("find the server again").await;
    site.server.restart().await;
    reaches("read the evidence").await;
    site.agent.open("end");
    reaches("replan").await;
    for chapter in ["see the sums", "override a wait", "keep a schedule", "fit a phone"] {
        reaches(chapter).await;
    }
    browser.ends().await.ok();

    let task = site.task("1");
    assert_has(&task.prompts("implement")[1], &["Keep it short."]);
    assert_has(&task.prompts("refine")[1], &["Try another way."]);
    site.pull_that("is closed", |pull| pull.state == PullState::Closed).await;
    site.workers[0].process.ends().await.exits(0);
    let audit = site.cli.run(&["audit"]).await.ok();
    assert_has(&audit, &["ReplanTask", "DrainWorker", "ROLE_FORBIDS", "127.0.0.1"]);
}

#[tokio::test]
async fn an_unreadable_task_is_shown_as_such_beside_the_others() {
    let world = World::without_workers("").await;
    let broken = world.submit().await;
    world.submit().await;
    world.database.set_readable(&broken.id, false).await;

    world.server.browse("tests/dashboard/unreadable.mjs", &[]).ends().await.ok();
}

#[tokio::test]
async fn open_starts_a_browser_with_a_code_and_no_token() {
    let world = World::without_workers("").await;
    let task = world.submit().await;
    let browser = world.scratch.file("browser", "#!/bin/sh\necho \"$1\" >link.part && mv link.part link");
    let cli = world.cli.with("BROWSER", &browser);

    let link = cli.run(&["open", &task.id]).await.ok();
    assert!(link.starts_with(&format!("{}/#login=", world.server.url)) && link.ends_with("/tasks/1\n"), "{link}");
    assert_lacks(&link, &world.server.token("admin"));
    let opened = found("the browser starts", async || std::fs::read_to_string(world.scratch.path("link")).ok());
    assert_eq!(opened.await, link);

    cli.run(&["open", "999"]).await.refused(&["999"]);
    let without_browser = world.cli.with("BROWSER", "no-such-browser").run(&["open"]).await.exits(0);
    assert_has(&without_browser.text(), &["#login=", "Open the link in a browser"]);
}
