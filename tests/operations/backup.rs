//! Backup and restore, with the commands of `docs/install.md`.

use crate::harness::{Database, Output, QUICK, Server, World, assert_has, eventually};

#[tokio::test]
async fn a_dump_restores_history_tokens_and_work_in_progress() {
    let mut world = World::without_workers(QUICK).await;
    world.add_worker("first", &[("DROVER_CHECKPOINT_EVERY", "100ms")]).await;
    let done = world.submit().await;
    done.completes().await;
    let history = (done.log().await, done.events().await, done.artefact("change.diff").await);
    world.agent.on_try("implement", 1, "echo half >half.txt; gate working");
    let busy = world.submit().await;
    world.agent.reaches("working").await;
    let checkpointed = format!("SELECT 1 FROM tasks WHERE id = {} AND checkpoint_upload IS NOT NULL", busy.id);
    eventually("the work is checkpointed", async || !world.database.sql(&checkpointed).await.is_empty()).await;

    let scratch = world.scratch.clone();
    let run = async |program: &str, args: &[&str]| Output::of(&scratch, scratch.command(program).args(args)).await.ok();
    run("pg_dump", &["--format", "custom", "--file", "drover.dump", &world.database.url()]).await;
    let old_token = world.server.token("admin");
    world.workers.clear();
    world.server.process.kill();

    world.database = Database::new().await;
    run("pg_restore", &["--no-owner", "--single-transaction", "--dbname", &world.database.url(), "drover.dump"]).await;
    world.server = Server::start(&scratch, "new-server", &world.database.url(), "3s").await;
    (world.api, world.cli) = (world.server.api(&old_token).await, world.server.cli());
    let (done, busy) = (world.task(&done.id), world.task(&busy.id));
    assert_eq!((done.log().await, done.events().await, done.artefact("change.diff").await), history);

    world.add_worker("second", &[]).await;
    assert_has(&busy.delivers("half.txt").await, &["half"]);
    assert_eq!(world.submit().await.id, "3");
}
