//! The dashboard in Chromium, and the calls that were made for it. Each topic has a script of the same name.

mod calls;
mod decisions;
mod figures;
mod forms;
mod lists;
mod logins;
mod race;
mod review;
mod setup;
mod text;

use crate::harness::{World, assert_has, assert_lacks, found};

/// The same text as in `browser.mjs`.
const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

/// Adds projects that have the world's repository and agent.
async fn add_projects(world: &World, names: &[&str], settings: &str) {
    let file = world.scratch.file("more.toml", world.agent.settings(settings));
    for name in names {
        world.cli.run(&["project", "add", name, "--repo", world.origin.url(), "--config", &file]).await.ok();
    }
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
