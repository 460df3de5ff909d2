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
