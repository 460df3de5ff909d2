//! What a worker's disk may suffer, and how it is kept within bounds.

use std::{fs, path::Path};

use drover::v1::Outcome;

use crate::harness::*;

/// A task whose first job has left "try 1" in a checkpoint, and is paused.
async fn paused_task(world: &World) -> TaskHandle {
    world.agent.on_try("implement", 1, r#"usual; gate "task-$DROVER_TASK_ID""#);
    let task = world.submit().await;
    world.agent.reaches(&format!("task-{}", task.id)).await;
    task.pause().await;
    task
}

/// Starts the first worker anew, with other flags.
async fn restart_with(world: &mut World, env: &[(&str, &str)]) {
    world.workers.clear();
    world.add_worker("first", env).await;
}

fn entries(folder: impl AsRef<Path>) -> Vec<std::path::PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn garble(path: &Path) {
    if path.is_dir() {
        return entries(path).iter().for_each(|entry| garble(entry));
    }
    fs::remove_file(path).unwrap();
    fs::write(path, "What a failing disk left\n").unwrap();
}

#[tokio::test]
async fn a_corrupt_clone_is_made_anew_and_costs_no_try() {
    let world = World::start(&format!("{QUICK}limits.tries = 1")).await;
    for part in ["objects", "refs", "config"] {
        let task = paused_task(&world).await;
        let clones = entries(world.workers[0].data.join("clones"));
        garble(&clones.iter().find(|clone| clone.extension().is_none()).unwrap().join(part));

        task.direct("resume", &[]).await;

        assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2", "{part}");
        assert_eq!(task.outcomes("implement").await, [Outcome::Stopped, Outcome::Succeeded], "{part}");
    }
    assert_has(&world.task("1").log().await, &["Warning: the worker's clone was damaged, and is made anew"]);
}

#[tokio::test]
async fn a_short_disk_loses_only_what_the_server_can_give_again_and_takes_no_job() {
    let mut world = World::start(&format!("{QUICK}limits.tries = 1")).await;
    let stored = paused_task(&world).await;
    let unsaved = world.submit().await;
    world.agent.reaches("task-2").await;
    let [stored_tree, unsaved_tree] = [&stored, &unsaved].map(|task| world.workers[0].path(task, "tree"));

    restart_with(&mut world, &[("DROVER_MIN_FREE_DISK", "1000PB")]).await;

    assert_has(&unsaved.queues("AGENT_UNAVAILABLE").await, &["disk", "--min-free-disk"]);
    eventually("the stored worktree goes", async || !stored_tree.exists()).await;
    world.workers[0].process.prints("cannot make room").await;
    assert_eq!(read(unsaved_tree.join("work.txt")), "try 1\n");

    // A checkpoint that has rotted in the database is named, and is still there once mended.
    restart_with(&mut world, &[]).await;
    world.database.sql("UPDATE upload_parts SET data = data || 'x' WHERE task_id = 1").await;
    stored.direct("resume", &[]).await;
    assert_has(&stored.blocks("TRIES_SPENT").await, &["checkpoint is damaged", "replan"]);
    world.database.sql("UPDATE upload_parts SET data = substr(data, 1, length(data) - 1) WHERE task_id = 1").await;
    stored.direct("retry", &[]).await;
    assert_eq!(stored.delivers("work.txt").await, "try 1\ntry 2");
}

#[tokio::test]
async fn folders_and_clones_go_after_their_retention_unless_a_task_needs_them() {
    let mut world = World::start(QUICK).await;
    let ended = world.submit().await;
    ended.completes().await;
    let paused = paused_task(&world).await;
    let data = world.workers[0].data.clone();
    assert!(data.join("tasks/1/meta/agent-runner.log").exists());

    restart_with(&mut world, &[("DROVER_KEEP_FOLDERS", "50ms")]).await;

    eventually("the ended task's folder goes", async || !data.join("tasks/1").exists()).await;
    assert_eq!(read(data.join("tasks/2/tree/work.txt")), "try 1\n");
    paused.direct("resume", &[]).await;
    assert_eq!(paused.delivers("work.txt").await, "try 1\ntry 2");
    assert_lacks(&paused.log().await, "Warning");
    eventually("all else goes", async || ["tasks", "clones"].iter().all(|it| entries(data.join(it)).is_empty())).await;
}
