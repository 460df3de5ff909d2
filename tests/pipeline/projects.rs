//! A project's housekeeping: its removal, settings that follow a file, and limits on hooks, waits and phases.

use drover::v1::*;

use crate::harness::*;

#[tokio::test]
async fn a_project_is_removed_only_without_live_tasks_and_keeps_their_history() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", "usual; gate working");
    let task = world.submit().await;
    world.cli.run(&["project", "remove", "demo"]).await.refused(&["have not ended (1)", "drover cancel --all"]);
    world.agent.open("working");
    task.completes().await;

    world.cli.run(&["project", "remove", "demo"]).await.ok();

    assert_lacks(&world.cli.run(&["project", "list"]).await.ok(), "demo");
    world.cli.run(&["submit", "--project", "demo", "More"]).await.refused(&["demo"]);
    task.drover("restart", &[]).await.refused(&["add its project demo again"]);
    assert_has(&task.log().await, &["Completed push"]);
    task.drover("checkout", &["kept"]).await.ok();
    assert_eq!(read(world.scratch.path("kept/work.txt")), "try 1\n");

    let settings = world.scratch.file("again.toml", world.agent.settings(QUICK));
    world.cli.run(&["project", "add", "demo", "--repo", world.origin.url(), "--config", &settings]).await.ok();
    world.submit().await.completes().await;
}

#[tokio::test]
async fn a_project_follows_the_file_on_its_base_branch_only_if_an_admin_says_so() {
    let world = World::start(QUICK).await;
    let with_check = |check: &str| world.agent.settings(&format!("{QUICK}checks = ['{check}']"));
    let checks_of_a_task = async || {
        let task = world.submit().await;
        task.completes().await;
        (task.artefact("review/checks.json").await.unwrap_or_default(), task.log().await)
    };
    let [windows, ..] = as_people_save_it(&with_check("echo of-the-base"));
    write(world.origin.path.join("drover.toml"), windows);
    world.origin.git(&["add", "--all"]);
    world.origin.commit(&[]);
    assert_lacks(&checks_of_a_task().await.0, "of-the-base");

    world.cli.run(&["project", "follow", "demo"]).await.ok();
    assert_has(&checks_of_a_task().await.0, &["of-the-base"]);
    assert_has(&world.cli.run(&["audit"]).await.ok(), &["ReportSettings"]);

    let notify = format!("{}\n[notify]\nurl_env = 'ANY_SECRET'", with_check("echo unwanted"));
    for (file, why) in [("chekcs = []", "chekcs"), (&notify, "[notify]")] {
        world.origin.commit(&[("drover.toml", file)]);
        let (checks, log) = checks_of_a_task().await;
        assert_has(&checks, &["of-the-base"]);
        assert_has(&log, &["keeps its settings", why]);
    }
}

#[tokio::test]
async fn a_cap_on_one_phase_holds_only_that_phase_back() {
    let world = World::start("phases = ['refine', 'implement']\nphase.implement.running_jobs = 1").await;
    world.agent.on("implement", "usual; gate working");
    let first = world.submit().await;
    world.agent.reaches("working").await;

    let second = world.submit().await;

    let is_held =
        |task: &Task| task.reason.as_ref().is_some_and(|it| it.message.contains("phase.implement.running_jobs"));
    second.until("is held back", is_held).await;
    assert_eq!(second.route().await, "refine");
    world.agent.open("working");
    for task in [first, second] {
        task.completes().await;
    }
}

#[tokio::test]
async fn a_hook_ends_at_its_timeout_and_the_backoff_at_its_cap() {
    let world =
        World::start(&format!("{QUICK}before_job = ['sleep 600']\nlimits = {{ hook_timeout = '200ms', tries = 1 }}"))
            .await;
    assert_has(&world.submit().await.blocks("TRIES_SPENT").await, &["limits.hook_timeout"]);

    // Without the cap, the sixteenth wait would last five minutes.
    world.configure(&format!("{IMPLEMENT_ONLY}limits.max_backoff = '10ms'")).await;
    world.agent.on("implement", "[ $TRY -gt 16 ] || exit 75; usual");
    world.submit().await.completes().await;
}
