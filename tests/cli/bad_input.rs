//! Each mistake gets one clear message with its remedy, and leaves nothing half made.

use std::net::TcpListener;

use crate::harness::*;

/// Asserts that `drover run` is refused, and leaves no process and no branch.
async fn run_is_refused(scratch: &Scratch, repo: &str, settings: &str, args: &[&str], parts: &[&str]) {
    let config = scratch.file("drover.toml", settings);
    let output = Cli::new(scratch).run(&[&["run", "--repo", repo, "--config", &config, "Task"], args].concat()).await;
    assert_eq!(output.text().matches("error:").count(), 1, "{}", output.text());
    output.refused(parts);
    assert_eq!(scratch.processes(), [""; 0]);
}

#[tokio::test]
async fn an_unknown_key_or_a_wrong_type_names_the_line() {
    let (world, alone) = (World::without_workers("").await, Scratch::new());
    let repo = Repo::new(&alone, "repo");
    for (settings, parts) in [
        ("\n[limits]\ntrys = 2", ["line 3", "did you mean `tries`?"]),
        ("base = 'main'\nchecks = 'make'", ["line 2", "a list"]),
    ] {
        let config = world.scratch.file("drover.toml", settings);
        world.cli.run(&["project", "add", "new", "--repo", repo.url(), "--config", &config]).await.refused(&parts);
        run_is_refused(&alone, repo.url(), settings, &[], &parts).await;
    }
    assert_eq!(world.database.sql("SELECT name FROM projects").await, ["demo"]);
}

#[tokio::test]
async fn settings_as_people_save_them_read_like_clean_ones() {
    let world = World::without_workers("").await;
    for bytes in as_people_save_it("# Bara två\nphases = ['implement', 'deliver']\n") {
        world.configure("").await;
        let config = world.scratch.file("drover.toml", bytes);

        world.cli.run(&["project", "update", "demo", "--config", &config]).await.ok();

        assert_eq!(world.submit().await.get().await.phases.len(), 2);
    }
}

#[tokio::test]
async fn a_path_that_is_no_repository_or_has_no_commit_is_refused() {
    let (world, alone) = (World::without_workers("").await, Scratch::new());
    let settings = Agent::new(&alone, "agent").settings("");
    alone.file("plain/file", "");
    Repo::empty(&alone, "empty");

    for (folder, remedy) in [("plain", "repository"), ("missing", "repo"), ("empty", "commit")] {
        let path = alone.arg(folder);
        world.cli.run(&["project", "add", "new", "--repo", &path]).await.refused(&[&path, remedy]);
        run_is_refused(&alone, &path, &settings, &[], &[&path, remedy]).await;
    }
    assert_eq!(world.database.sql("SELECT name FROM projects").await, ["demo"]);
}

#[tokio::test]
async fn a_repository_that_a_worker_cannot_use_blocks_its_task_until_it_is_mended() {
    let world = World::start(QUICK).await;
    std::fs::remove_dir_all(&world.origin.path).unwrap();
    let task = world.submit().await;
    assert_has(&task.blocks("REPOSITORY_UNUSABLE").await, &[world.origin.url(), "retry"]);

    Repo::empty(&world.scratch, "origin");
    task.direct("retry", &[]).await;
    assert_has(&task.blocks("REPOSITORY_UNUSABLE").await, &["commit"]);

    world.origin.commit(&[("README.md", "At last")]);
    task.direct("retry", &[]).await;
    task.completes().await;
}

#[tokio::test]
async fn a_missing_base_is_named() {
    let (world, alone) = (World::start(QUICK).await, Scratch::new());
    let settings = Agent::new(&alone, "agent").settings("");

    run_is_refused(&alone, Repo::new(&alone, "repo").url(), &settings, &["--base", "nowhere"], &["nowhere"]).await;
    let task = world.submit_with(&["--base", "nowhere"]).await;

    assert_has(&task.blocks("BASE_MISSING").await, &["nowhere", "retry"]);
    assert!(task.prompts("implement").is_empty());
}

#[tokio::test]
async fn run_says_before_it_starts_that_the_agents_program_is_missing() {
    let scratch = Scratch::new();
    let repo = Repo::new(&scratch, "repo");

    run_is_refused(&scratch, repo.url(), "agent.command = ['no-such-agent']", &[], &["no-such-agent"]).await;

    assert_eq!(std::fs::read_dir(scratch.path("home")).unwrap().count(), 0);
}

#[tokio::test]
async fn run_says_before_it_starts_that_the_agent_has_no_login() {
    let scratch = Scratch::new();
    let cli = Cli::new(&scratch).inside(&Repo::new(&scratch, "repo").path).with("ANTHROPIC_API_KEY", "");

    cli.run(&["run", "--data", &scratch.arg("data"), "Task"]).await.refused(&["ANTHROPIC_API_KEY"]);

    assert!(!scratch.path("data").exists());
}

#[tokio::test]
async fn a_taken_port_is_named() {
    let (scratch, database) = (Scratch::new(), Database::new().await);
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap().to_string();

    let server = Output::of(&scratch, &mut Server::command(&scratch, "server", &database.url(), &taken)).await;
    let up = Cli::new(&scratch).run(&["up", "--listen", &taken]).await;

    assert_eq!(server.stderr.lines().count(), 1, "{}", server.stderr);
    server.refused(&[&taken, "--listen"]);
    up.refused(&[&taken, "--listen"]);
    assert!(!scratch.path("server/admin.token").exists());
    assert_eq!(scratch.processes(), [""; 0]);
}

#[tokio::test]
async fn an_unreachable_database_is_named_without_its_password() {
    let scratch = Scratch::new();
    let url = format!("postgres://drover:hunter2@{}/drover", scratch.dead_end());

    let server = Output::of(&scratch, &mut Server::command(&scratch, "server", &url, "127.0.0.1:0")).await;
    let up = Cli::new(&scratch).run(&["up", "--listen", "127.0.0.1:0", "--database-url", &url]).await;

    for output in [server, up] {
        assert_lacks(&output.text(), "hunter2");
        output.refused(&["database", "--database-url"]);
    }
    assert!(!scratch.path("server/admin.token").exists());
    assert_eq!(scratch.processes(), [""; 0]);
}

#[tokio::test]
async fn an_unreachable_server_is_named() {
    let scratch = Scratch::new();
    let url = format!("http://{}", scratch.dead_end());

    let cli = Cli::new(&scratch).with("DROVER_SERVER", &url).with("DROVER_TOKEN", "any");

    cli.run(&["list"]).await.refused(&[&url, "check the address"]);
}

#[tokio::test]
async fn a_wrong_token_is_refused_to_the_cli_and_to_a_worker() {
    let world = World::without_workers("").await;
    let mut worker = Worker::command(&world.scratch, &world.server, "first");
    worker.env("DROVER_TOKEN_FILE", world.scratch.file("wrong.token", "wrong\n"));

    world.cli.with("DROVER_TOKEN", "wrong").run(&["list"]).await.refused(&["token"]);
    Output::of(&world.scratch, &mut worker).await.refused(&["token"]);

    assert!(world.database.sql("SELECT name FROM workers").await.is_empty());
}

#[tokio::test]
async fn an_unknown_task_or_project_is_named_and_wrong_usage_exits_with_2() {
    let world = World::without_workers("").await;

    world.cli.run(&["show", "99"]).await.refused(&["99"]);
    world.cli.run(&["show", "'; --"]).await.refused(&["'; --"]);
    world.cli.run(&["submit", "--project", "dmeo", "Task"]).await.refused(&["dmeo"]);
    world.cli.run(&["show"]).await.exits(2);
}

#[tokio::test]
async fn a_negated_pattern_or_a_token_in_the_repositorys_address_is_refused() {
    let world = World::without_workers("").await;
    let add = async |repo: &str, settings: &str| {
        let config = world.scratch.file("shop.toml", settings);
        world.cli.run(&["project", "add", "shop", "--repo", repo, "--config", &config]).await
    };

    add(world.origin.url(), "checks = [{ run = 'true', paths = ['!docs/'] }]").await.refused(&["`!docs/` is negated"]);
    add(&format!("https://ghp_{}@forge.test/a/b.git", "x".repeat(36)), "").await.refused(&["a password or a token"]);
    add("https://ann@forge.test/a/b.git", "").await.ok();
}
