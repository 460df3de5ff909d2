//! A worktree with work that no checkpoint holds is never reset.

use crate::harness::*;

#[tokio::test]
async fn the_next_job_goes_on_from_what_a_killed_worker_left() {
    for mode in SANDBOX_MODES {
        let mut world = World::with_sandbox(mode, QUICK).await;
        world.agent.on_try("implement", 1, "usual; gate working");
        let task = world.submit().await;
        world.agent.reaches("working").await;

        world.workers[0].restart().await;

        assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    }
}

#[tokio::test]
async fn work_that_the_task_has_moved_past_is_set_aside_and_named() {
    let mut world = World::start(QUICK).await;
    world.agent.on_try("implement", 1, "echo precious >draft.txt; gate working");
    world.agent.on_try("implement", 2, "artefact plan/question.md 'What now?'");
    let task = world.submit().await;
    world.agent.reaches("working").await;
    world.workers[0].process.kill();
    task.direct("cancel", &[]).await;
    task.direct("restart", &[]).await;

    world.workers[0].restart().await;

    let reason = task.blocks("OPEN_QUESTIONS").await;
    let place = reason.split_once("is kept in ").unwrap().1.split([' ', '\n']).next().unwrap().trim_end_matches('.');
    assert_eq!(read(format!("{place}/draft.txt")), "precious\n", "{reason}");
    assert!(!world.workers[0].path(&task, "tree/draft.txt").exists());
}

#[tokio::test]
async fn a_file_that_no_checkpoint_could_hold_is_named_and_the_work_goes_on() {
    let world = World::start(QUICK).await;
    world.agent.on_try("implement", 1, "usual; mkdir data; truncate -s 1G data/dump.bin");

    let task = world.submit().await;

    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    assert_has(&task.prompts("implement")[1], &["too large for a checkpoint", "data/dump.bin (1.0 GiB)"]);
    assert_eq!(world.workers[0].path(&task, "large.aside-1/data/dump.bin").metadata().unwrap().len(), 1 << 30);
}

#[tokio::test]
async fn what_a_person_does_in_an_idle_worktree_is_kept_and_named() {
    let world = World::start(QUICK).await;
    world.agent.on_try("implement", 1, "usual; artefact plan/question.md 'What now?'");
    for directive in ["retry", "cancel"] {
        let task = world.submit().await;
        task.blocks("OPEN_QUESTIONS").await;
        let (tree, aside) = (world.workers[0].path(&task, "tree"), world.workers[0].path(&task, "tree.aside-1"));
        assert_eq!(read(tree.join("work.txt")), "try 1\n");
        Repo::at(&world.scratch, &tree).commit(&[("fix.txt", "By hand")]);

        task.direct(directive, &[]).await;

        eventually("the fix is kept", async || read(aside.join("fix.txt")) == "By hand").await;
        if directive == "retry" {
            assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
            assert_has(&task.events_of("work_set_aside").await[0].message, &["tree.aside-1"]);
            assert_has(&task.log().await, &["somebody changed fix.txt", "drover takeover"]);
        }
    }
}
