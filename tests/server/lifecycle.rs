//! The server's start and stop, and that all state is in Postgres.

use std::os::unix::fs::PermissionsExt;

use drover::v1::*;
use tonic::Code;

use crate::harness::*;

#[tokio::test]
async fn the_first_start_writes_private_tokens_and_stores_only_their_hashes() {
    let mut world = World::without_workers("").await;
    let tokens = ["admin", "worker"].map(|role| world.server.token(role));

    for role in ["admin", "worker"] {
        let file = world.server.data.join(format!("{role}.token"));
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let rows = world.database.sql("SELECT tokens::text FROM tokens").await;
    assert_eq!(rows.len(), 2);
    for token in &tokens {
        assert_lacks(&rows.concat(), token);
        assert_lacks(&rows.concat(), &hex::encode(token));
    }
    world.server.restart().await;
    assert_eq!(["admin", "worker"].map(|role| world.server.token(role)), tokens);
}

#[tokio::test]
async fn servers_that_start_at_once_on_an_empty_database_both_serve() {
    let (scratch, database) = (Scratch::new(), Database::new().await);
    let url = database.url();

    let (a, b) =
        tokio::join!(Server::start(&scratch, "data", &url, "30s"), Server::start(&scratch, "data", &url, "30s"));

    let origin = Repo::new(&scratch, "origin");
    a.cli().run(&["project", "add", "demo", "--repo", origin.url()]).await.ok();
    assert_has(&b.cli().run(&["project", "list"]).await.ok(), &["demo"]);
}

#[tokio::test]
async fn a_task_goes_on_after_the_server_is_killed() {
    let mut world = World::on(Database::new().await, "6s", QUICK).await;
    world.add_worker("first", &[]).await;
    world.agent.on("implement", "echo before; gate working; echo after; usual");
    let task = world.submit().await;
    world.agent.reaches("working").await;

    world.server.process.kill();
    world.agent.open("working");
    let log = world.workers[0].path(&task, "meta/agent-runner.log");
    eventually("the agent finishes alone", async || read(&log).contains("after")).await;
    world.server.restart().await;

    assert_eq!(task.delivers("work.txt").await, "try 1");
    assert_eq!(task.outcomes("implement").await, [Outcome::Succeeded]);
    assert_eq!(task.log().await, read(&log));
}

#[tokio::test]
async fn the_server_says_so_while_its_database_is_away_and_then_goes_on() {
    let postgres = Postgres::start();
    let mut world = World::on(postgres.database().await, "60s", QUICK).await;
    let task = world.submit().await;

    postgres.crash();
    let answer = world.api.tasks().get_task(GetTaskRequest { id: task.id.clone() }).await;
    refusal(answer, Code::Unavailable, "DATABASE_UNAVAILABLE");
    postgres.recover();

    task.queues("NO_WORKER").await;
    world.add_worker("first", &[]).await;
    task.completes().await;
}

#[tokio::test]
async fn the_server_stops_on_a_signal_although_streams_are_open() {
    let mut world = World::start("").await;
    world.agent.on("refine", "echo thinking; gate working");
    let task = world.submit().await;
    let mut follower = world.cli.start(&["logs", &task.id, "--follow"]);
    follower.prints("thinking").await;

    world.server.process.signal(Signal::TERM);

    world.server.process.ends().await.ok();
}

#[tokio::test]
async fn what_server_and_worker_log_about_a_job_names_its_task() {
    let mut world = World::without_workers(IMPLEMENT_ONLY).await;
    world.add_worker("first", &[("DROVER_LOG", "drover=debug")]).await;

    world.submit().await.completes().await;

    for log in [world.server.process.stderr(), world.workers[0].process.stderr()] {
        let log = log.replace('"', "");
        assert!(log.lines().any(|line| line.contains("task=1") && line.contains("job=1")), "{log}");
    }
}

#[tokio::test]
async fn a_task_that_a_newer_release_wrote_is_not_rewritten_and_its_result_is_kept() {
    let mut world = World::start("phases = ['refine']").await;
    world.agent.on("refine", "usual; gate working");
    let task = world.submit().await;
    world.agent.reaches("working").await;

    world.database.sql(r#"UPDATE tasks SET progress = progress::jsonb || '{"from_the_future": 1}'"#).await;
    world.agent.open("working");

    world.server.process.prints("from_the_future").await;
    assert_eq!(world.database.sql("SELECT progress->>'from_the_future' FROM tasks").await, ["1"]);
    // As the upgrade of this replica would.
    world.server.process.kill();
    world.database.sql("UPDATE tasks SET progress = progress::jsonb - 'from_the_future'").await;
    world.server.restart().await;
    task.until("completes", |task| task.is_delivered()).await;
    assert_eq!(task.route().await, "refine");
}
