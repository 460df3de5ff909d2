//! What is removed once a task has ended.

use super::holds;
use crate::harness::*;

#[tokio::test]
async fn logs_and_checkpoints_go_each_at_its_own_time_and_only_once_their_task_has_ended() {
    let mut world = World::start(QUICK).await;
    world.agent.on("implement", r#"echo thinking; usual; gate "task-$DROVER_TASK_ID""#);
    let (ended, paused) = (world.submit().await, world.submit().await);
    for (task, directive) in [(&paused, "pause"), (&ended, "cancel")] {
        world.agent.reaches(&format!("task-{}", task.id)).await;
        task.pause().await;
        if directive == "cancel" {
            task.direct(directive, &[]).await;
        }
    }
    let checkpoints = "SELECT DISTINCT task_id FROM upload_parts ORDER BY 1";
    assert_eq!(world.database.sql(checkpoints).await, ["1", "2"]);

    world.server.env = variables(&[("DROVER_KEEP_CHECKPOINTS", "100ms")]);
    world.server.restart().await;
    eventually("a checkpoint goes", async || world.database.sql(checkpoints).await == ["2"]).await;
    assert_has(&ended.log().await, &["thinking"]);

    world.server.env = variables(&[("DROVER_KEEP_LOGS", "100ms")]);
    world.server.restart().await;
    eventually("a log goes", async || holds(&world, "count(*) = 0 FROM log_chunks WHERE task_id = 1").await).await;
    assert_has(&ended.log().await, &[" - implement - This log was removed when its retention ended\n"]);
    assert_has(&paused.log().await, &["thinking"]);

    world.agent.open("task-2");
    paused.direct("resume", &[]).await;
    assert_eq!(paused.delivers("work.txt").await, "try 1\ntry 2");
}
