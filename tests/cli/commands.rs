//! The CLI's commands that read tasks and set a repository up.

use drover::settings::Settings;

use crate::harness::*;

#[tokio::test]
async fn diff_and_export_give_a_finished_tasks_work() {
    let world = World::start("checks = ['true']").await;
    let task = world.submit().await;
    task.drover("wait", &[]).await.ok();

    let patch = world.scratch.file("change.diff", task.drover("diff", &[]).await.ok());
    task.drover("export", &[&world.scratch.arg("export")]).await.ok();

    world.origin.git(&["apply", &patch]);
    assert_eq!(read(world.origin.path.join("work.txt")), "try 1\n");
    for name in ["plan/prd.json", "plan/plan.md", "plan/context.json", "review/checks.json", "review/review.json"] {
        assert_eq!(Some(read(world.scratch.path("export").join(name))), task.artefact(name).await);
    }
    assert_eq!(read(world.scratch.path("export/meta/agent-runner.log")), task.log().await);
    assert!(!world.scratch.path("export/tree").exists());
}

#[tokio::test]
async fn wait_exits_with_4_when_its_time_is_up() {
    let world = World::without_workers("").await;

    world.submit().await.drover("wait", &["--timeout", "100ms"]).await.exits(4);
}

#[tokio::test]
async fn list_goes_through_every_page() {
    let world = World::without_workers("").await;
    world.submit_many(120).await;

    assert_eq!(world.cli.run(&["list", "--json"]).await.json_lines().len(), 120);
}

#[tokio::test]
async fn title_and_body_stay_text_in_the_branch_the_commit_and_the_terminal() {
    let world = World::start(QUICK).await;
    let title = "Mend ../$(touch x) 'å' {{ now }}";
    let body = world.scratch.file("body.md", "Clear \x1b[2Jthe screen");
    world.cli.run(&["submit", "--project", "demo", "Clear \x1b[2J"]).await.refused(&["control characters"]);

    let output = world.cli.run(&["submit", "--json", "--project", "demo", title, "--body-file", &body]).await.exits(0);
    let task = world.task(output.json()["id"].as_str().unwrap());

    let branch = task.completes().await.branch;
    assert!(branch.chars().all(|c| c.is_alphanumeric() || "/-".contains(c)), "{branch}");
    assert_has(&world.origin.git(&["log", "-1", "--format=%s", &branch]), &["Mend ../$(touch x) 'å'", "{{ now }}"]);
    assert_has(&task.drover("show", &[]).await.ok(), &[title, "Clear the screen"]);
}

#[tokio::test]
async fn init_sets_the_users_time_zone_and_overwrites_nothing() {
    let scratch = Scratch::new();
    let repo = Repo::new(&scratch, "repo");
    let cli = Cli::new(&scratch).inside(&repo.path).with("TZ", "Asia/Kolkata");
    let file = repo.path.join("drover.toml");

    cli.run(&["init"]).await.ok();
    assert_eq!(Settings::parse(&read(&file)).unwrap().log.timezone, "Asia/Kolkata");

    write(&file, "# Mine\n");
    cli.run(&["init"]).await.refused(&["drover.toml"]);
    assert_eq!(read(&file), "# Mine\n");
}

#[tokio::test]
async fn doctor_names_what_is_missing() {
    let scratch = Scratch::new();
    let repo = Repo::new(&scratch, "repo");
    let cli = Cli::new(&scratch).inside(&repo.path);
    assert_has(&cli.run(&["doctor"]).await.ok().to_lowercase(), &["git", "postgres", "claude"]);

    repo.commit(&[("drover.toml", "agent.command = ['no-such-agent']")]);

    cli.run(&["doctor"]).await.refused(&["no-such-agent"]);
}
