//! Conversations that outlast several jobs, or cannot be resumed. `conformance` has the plain case for every agent.

use drover::v1::Outcome;
use serde_json::json;

use crate::harness::{programs::*, *};

#[tokio::test]
async fn a_conversation_is_resumed_again_and_again_and_one_that_cannot_be_gives_way_to_a_recap() {
    let mut world = World::without_workers(&format!("{QUICK}limits.tries = 1\nagent = {{ {} }}", Claude::AGENT)).await;
    let writes = |name: &str, content| Claude::writes(&world.scratch.path("first/tasks/1/tree").join(name), content);
    let refusal =
        json!({"status": 400, "type": "invalid_request_error", "message": "Malformed", "while": "First words"});
    let turns = [
        [writes("one.txt", "First words"), stalls()].as_slice(),
        &[writes("two.txt", "Second words"), stalls()],
        &[refusal, writes("three.txt", "Third words"), stalls()],
        &[says("Done.")],
    ]
    .concat();
    let model = Model::start(&world.scratch, "model", &turns).await;
    world.add_worker_for::<Claude>("first", &model, &[]).await;
    let task = world.submit().await;

    for stalled in [2, 4] {
        model.request(stalled).await;
        task.pause().await;
        task.direct("resume", &[]).await;
    }
    assert_has(&model.request(5).await, &["First words", "Second words"]);

    let after_refusal = model.request(6).await;
    assert_has(&after_refusal, &["Do the work", "[tool:Write] one.txt", "[tool:Write] two.txt"]);
    assert_lacks(&after_refusal, "First words");

    model.request(7).await;
    task.pause().await;
    let damage = "UPDATE upload_parts SET data = data || 'x' FROM tasks WHERE upload = conversation_upload";
    world.database.sql(damage).await;
    task.direct("resume", &[]).await;

    assert_eq!(task.delivers("three.txt").await, "Third words");
    let after_damage = model.request(8).await;
    assert_has(&after_damage, &["[tool:Write] one.txt", "[tool:Write] three.txt"]);
    assert_lacks(&after_damage, "Third words");
    let stopped = Outcome::Stopped;
    assert_eq!(task.outcomes("implement").await, [stopped, stopped, stopped, Outcome::Succeeded]);
    assert_has(&task.log().await, &["with a recap: the agent reported an error", "with a recap: its size or SHA-256"]);
}
